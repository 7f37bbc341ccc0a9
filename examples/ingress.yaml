# Kubernetes' own Ingress, to the Services that gateway-api.yaml uses. docs/ingress.md has commands to try it with.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: docs
  annotations:
    kourier.knative.dev/strip-prefix: "true"
spec:
  ingressClassName: kourier
  rules:
  - host: docs.example.com
    http:
      paths:
      - {path: /api, pathType: Prefix, backend: {resource: {apiGroup: serving.knative.dev, kind: Service, name: api}}}
      - {path: /, pathType: Prefix, backend: {service: {name: wiki, port: {name: http}}}}
