hosts:
- domains: 'shop.default, shop.default.svc, shop.default.svc.cluster.local'
  routes: |
    / role=traffic/local/* -> default/shop-00001
- domains: 'shop.example.com'
  routes: |
    /healthz role=*probe :method=GET :path=/healthz k-network-probe=probe probe=1 -> default/shop-00001 (set knative-serving-revision=shop-00001 x-sale=100%%)
    /healthz role=*probe :method=GET :path=/healthz k-network-probe=probe -> default/shop-00002
    /.well-known/acme-challenge/token role=traffic/* -> default/solver
      claims: {}
      client_limits: {"xds_matcher":{"on_no_match":{"action":{"name":"skip","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter"}}}}}
      envoy.filters.http.ext_authz: {"disabled":true}
      host_limit: {"xds_matcher":{"on_no_match":{"action":{"name":"skip","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter"}}}}}
      rate_limit: {"stat_prefix":"rate_limit","token_bucket":{"max_tokens":4294967295,"tokens_per_fill":4294967295,"fill_interval":"1s"}}
      source_ranges: {}
      token: {"disabled":true}
    / role=*/http knative-serving-tag=next -> redirect {"https_redirect":true,"host_redirect":"shop.example.com"}
    / role=traffic/* knative-serving-tag=next upgrade=* :method=GET -> default/shop-00002/81/http1
    / role=traffic/* knative-serving-tag=next -> default/shop-00002
    / role=*/http -> redirect {"https_redirect":true,"host_redirect":"shop.example.com"}
    / role=traffic/* upgrade=* :method=GET -> 90% default/shop-00001 knative-serving-revision=shop-00001 10% default/shop-00002/81/http1 knative-serving-revision=shop-00002 (set x-sale=100%%)
    / role=traffic/* -> 90% default/shop-00001 knative-serving-revision=shop-00001 10% default/shop-00002 knative-serving-revision=shop-00002 (set x-sale=100%%)
backends:
- default/shop-00001 http1
- default/solver http1
- default/shop-00002 http2
- default/shop-00002/81/http1 http1
probes:
- {host: shop.default, backend: "", foreign: false}
- {host: shop.example.com, backend: "", foreign: false}
problems:
