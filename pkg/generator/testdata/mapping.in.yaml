# A DomainMapping, whose requests cross the gateway twice.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata: {name: shop.example.org}
spec:
  rules:
  - hosts: [shop.example.org]
    http:
      paths:
      - rewriteHost: shop.default.svc.cluster.local
        splits: [{serviceName: shop, servicePort: 80, appendHeaders: {K-Original-Host: shop.example.org}}]
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  type: ExternalName
  externalName: kourier-internal.knative-serving.svc.cluster.local
  ports: [{name: http2, port: 80}]
