# Every policy: some on a wildcard host, the guards on a Route, and the rest on a site that has that Route under a prefix.
apiVersion: v1
kind: ConfigMap
metadata: {name: config-kourier}
data:
  retry-on-upstream-transient-failures: "true"
  extauthz-host: 127.0.0.1:9191
  extauthz-allow-opt-out: "true"
  jwt-issuers: "[{name: login, issuer: 'https://login.example.com', jwks-uri: 'http://login.example.com/keys'}]"
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: api
  labels: {team: payments}
  annotations:
    kourier.knative.dev/retry-non-idempotent-requests: "false"
    kourier.knative.dev/cors-allow-origins: https://app.example.com
    kourier.knative.dev/cors-allow-methods: GET, POST
    kourier.knative.dev/cors-allow-headers: X-Request
    kourier.knative.dev/cors-expose-headers: X-Response
    kourier.knative.dev/cors-allow-credentials: "true"
    kourier.knative.dev/cors-max-age: 1h
    kourier.knative.dev/grpc-web: "true"
    kourier.knative.dev/load-balancing: least-request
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
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: ledger
  annotations:
    kourier.knative.dev/allow-source-ranges: |
      192.0.2.0/24   # the office
      # 198.51.100.0/24
      2001:db8::/32  # the VPN
    kourier.knative.dev/rate-limit-per-client: 5/s
    kourier.knative.dev/jwt-issuer: login
    kourier.knative.dev/jwt-audiences: ledger
    kourier.knative.dev/jwt-forward: claims
    kourier.knative.dev/jwt-claims: groups=admin or groups=ops
    kourier.knative.dev/protect-cluster-local: "true"
    kourier.knative.dev/extauthz: public
    kourier.knative.dev/retry-on-knative-proxy-errors: "true"
    kourier.knative.dev/disable-http2: "true"
spec:
  rules:
  - hosts: [ledger.default.svc.cluster.local]
    visibility: ClusterLocal
    http:
      paths:
      - splits: [{serviceName: api, servicePort: h2c}]
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: site
  annotations:
    kourier.knative.dev/retry-on-upstream-transient-failures: "false"
    kourier.knative.dev/paths: /ledger=ledger
    kourier.knative.dev/strip-prefix: "true"
    kourier.knative.dev/timeout: 90s
    kourier.knative.dev/max-request-body: 1Mi
    kourier.knative.dev/compression: gzip
    kourier.knative.dev/response-headers: |
      X-Frame-Options: DENY
      X-Powered-By:
spec:
  rules:
  - hosts: [site.example.com]
    http:
      paths:
      - splits: [{serviceName: api, servicePort: h2c}]
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: old
  annotations:
    kourier.knative.dev/redirect-to: https://site.example.com/old
    kourier.knative.dev/sticky-cookie: canary
    kourier.knative.dev/response-headers: "Strict-Transport-Security: max-age=600"
spec:
  rules:
  - hosts: [old.example.com]
    http:
      paths:
      - splits: [{serviceName: api, servicePort: h2c}]
