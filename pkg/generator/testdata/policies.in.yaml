# Every policy at once, on a wildcard host.
apiVersion: v1
kind: ConfigMap
metadata: {name: config-kourier}
data:
  retry-on-upstream-transient-failures: "true"
  extauthz-host: 127.0.0.1:9191
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: api
  labels: {team: payments}
  annotations:
    kourier.knative.dev/retry-non-idempotent-requests: "false"
    kourier.knative.dev/cors-allow-origins: https://app.example.com
    kourier.knative.dev/grpc-web: "true"
    kourier.knative.dev/rate-limit: 20/m
spec:
  rules:
  - hosts: ["*.api.example.com"]
    http:
      paths:
      - splits: [{serviceName: api, servicePort: h2c}]
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec: {ports: [{name: h2c, port: 81}]}
