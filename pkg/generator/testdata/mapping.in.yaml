# A DomainMapping, which gets the paths and policies of its target.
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
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: shop
  annotations: {kourier.knative.dev/rate-limit: 3/m}
spec:
  rules:
  - hosts: [shop.default.svc.cluster.local]
    visibility: ClusterLocal
    http:
      paths:
      - splits: [{serviceName: shop-00001, servicePort: 80, appendHeaders: {Knative-Serving-Revision: shop-00001}}]
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  type: ExternalName
  externalName: kourier-internal.knative-serving.svc.cluster.local
  ports: [{name: http2, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: shop-00001}
spec:
  ports: [{name: http, port: 80}]
