# A Route with a tag and a traffic split, redirected to HTTPS while its ACME challenge is open.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata: {name: shop}
spec:
  httpOption: Redirected
  rules:
  - hosts: [shop.default, shop.default.svc, shop.default.svc.cluster.local]
    visibility: ClusterLocal
    http:
      paths:
      - splits: [{serviceName: shop-00001, servicePort: 80}]
  - hosts: [shop.example.com]
    http:
      paths:
      - headers: {Knative-Serving-Tag: {exact: next}}
        splits: [{serviceName: shop-00002, servicePort: 81}]
      - appendHeaders: {X-Sale: 100%}
        splits:
        - {serviceName: shop-00001, servicePort: 80, percent: 90, appendHeaders: {Knative-Serving-Revision: shop-00001}}
        - {serviceName: shop-00002, servicePort: 81, percent: 10, appendHeaders: {Knative-Serving-Revision: shop-00002}}
  - hosts: [shop.example.com]
    http:
      paths:
      - path: /.well-known/acme-challenge/token
        splits: [{serviceName: solver, servicePort: 8089}]
---
apiVersion: v1
kind: ServiceList
items:
- {metadata: {name: shop-00001}, spec: {ports: [{name: http, port: 80}, {name: https, port: 443}]}}
- {metadata: {name: shop-00002}, spec: {ports: [{name: http2, port: 81}, {name: https, port: 443}]}}
- {metadata: {name: solver}, spec: {ports: [{name: http, port: 8089}]}}
