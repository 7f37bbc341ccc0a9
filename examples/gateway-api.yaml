# A Knative Service and a plain one on one host. docs/gateway-api.md has commands to try them with.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: portal
spec:
  parentRefs: [{name: kourier, namespace: kourier-system}]
  hostnames: [portal.example.com]
  rules:
  - matches: [{path: {value: /api}}]
    filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]
    backendRefs: [{group: serving.knative.dev, kind: Service, name: api}]
  - backendRefs: [{name: wiki, port: 80}]
---
apiVersion: v1
kind: Service
metadata:
  name: wiki
spec:
  ports:
  - {name: http, port: 80}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: wiki
  labels:
    kubernetes.io/service-name: wiki
addressType: IPv4
ports:
- {name: http, port: 8012}
endpoints:
- addresses: [127.0.0.1]
