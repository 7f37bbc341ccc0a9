hosts:
- domains: '*.api.example.com'
  policies: cors, envoy.filters.http.ext_authz, grpc_web, rate_limit, vary, retry on reset,connect-failure
  routes: |
    / role=traffic/* :method=POST|PATCH -> default/api (retry on connect-failure,refused-stream,reset-before-request)
    / role=traffic/* -> default/api
backends:
- default/api http2
probes:
- {host: probe-HASH.api.example.com, backend: "", foreign: false}
problems:
