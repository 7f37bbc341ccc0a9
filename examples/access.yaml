# Hosts that say who may call them. docs/access.md has a command to try each with.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: office
  annotations:
    kourier.knative.dev/allow-source-ranges: 127.0.0.2, 203.0.113.0/24, 2001:db8::/32
    kourier.knative.dev/rate-limit-per-client: 3/m
spec:
  rules:
  - hosts: [office.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80}
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: admin
  annotations:
    kourier.knative.dev/jwt-issuer: demo
    kourier.knative.dev/jwt-audiences: shop
    kourier.knative.dev/jwt-claims: groups=admin or groups=ops
spec:
  rules:
  - hosts: [admin.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80}
---
# It has no annotation: an entry of policy-defaults in config.yaml selects its label.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: model
  labels:
    serving.kserve.io/inferenceservice: model
spec:
  rules:
  - hosts: [model.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80}
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: members
  annotations:
    kourier.knative.dev/extauthz: public
spec:
  rules:
  - hosts: [members.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80}
