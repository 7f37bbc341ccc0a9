apiVersion: v2
name: kourier
description: An Envoy control plane for Knative Ingresses, and its gateways
# make dist fills in both versions.
version: 0.0.0
appVersion: ""
