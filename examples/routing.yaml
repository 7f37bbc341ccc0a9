# A shop with a sticky canary, and another service under /api. docs/routing.md has commands to try them with.
# All three revisions are the one demo backend, which is told their names as Knative's activator would be.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: storefront
  annotations:
    kourier.knative.dev/paths: /api=api
    kourier.knative.dev/strip-prefix: "true"
    kourier.knative.dev/sticky-cookie: canary
spec:
  rules:
  - hosts: [shop.example.com]
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80, percent: 90, appendHeaders: {Knative-Serving-Revision: shop-00001}}
        - {serviceName: shop-00002, servicePort: 80, percent: 10, appendHeaders: {Knative-Serving-Revision: shop-00002}}
---
# A prefix finds its target by this host, which every Knative Service has.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: api
spec:
  rules:
  - hosts: [api.default.svc.cluster.local]
    visibility: ClusterLocal
    http:
      paths:
      - splits:
        - {serviceName: hello-00001, servicePort: 80, appendHeaders: {Knative-Serving-Revision: api-00001}}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-00002
spec:
  ports:
  - {name: http, port: 80}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: shop-00002
  labels:
    kubernetes.io/service-name: shop-00002
addressType: IPv4
ports:
- {name: http, port: 8012}
endpoints:
- addresses: [127.0.0.1]
