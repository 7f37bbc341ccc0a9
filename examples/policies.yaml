# One Ingress for each policy. docs/policies.md has a command to try each with.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: retried
  annotations:
    kourier.knative.dev/retry-on-upstream-transient-failures: "true"
    kourier.knative.dev/retry-non-idempotent-requests: "false"
spec:
  rules:
  - hosts: [retried.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80}
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: cors
  annotations:
    kourier.knative.dev/cors-allow-origins: https://app.example.com, https://*.preview.example.com
    kourier.knative.dev/cors-allow-credentials: "true"
spec:
  rules:
  - hosts: [cors.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80}
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: grpc-web
  annotations:
    kourier.knative.dev/grpc-web: "true"
spec:
  rules:
  - hosts: [grpc-web.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 81}
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: limited
  annotations:
    kourier.knative.dev/rate-limit: 3/m
spec:
  rules:
  - hosts: [limited.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80}
