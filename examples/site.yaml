# A web site with the policies that sites usually want. docs/policies.md has a command to try each with.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: site
  annotations:
    kourier.knative.dev/redirect-to: http://site.example.com:8080
    kourier.knative.dev/timeout: 2s
    kourier.knative.dev/max-request-body: 1Mi
    kourier.knative.dev/compression: gzip
    kourier.knative.dev/response-headers: |
      Strict-Transport-Security: max-age=31536000
      X-Frame-Options: DENY
      X-Envoy-Upstream-Service-Time:
spec:
  rules:
  - hosts: [site.example.com, www.site.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80}
