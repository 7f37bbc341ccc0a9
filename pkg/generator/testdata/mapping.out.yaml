hosts:
- domains: 'shop.example.org'
  rate_limit: {"stat_prefix":"rate_limit","token_bucket":{"max_tokens":3,"tokens_per_fill":3,"fill_interval":"60s"},"filter_enabled":{"default_value":{"numerator":100}},"filter_enforced":{"default_value":{"numerator":100}},"response_headers_to_add":[{"header":{"key":"retry-after","value":"20"},"append_action":"OVERWRITE_IF_EXISTS_OR_ADD"},{"header":{"key":"x-kourier-limit","value":"rate-limit"},"append_action":"OVERWRITE_IF_EXISTS_OR_ADD"}],"rate_limited_as_resource_exhausted":true}
  routes: |
    /healthz role=*probe probe=2af446fba62b419832ffb64d7db80e29fdf99d8cbb3ff7a9ac27a729057ecd27 -> 204
    / role=traffic/* -> default/shop-00001 (set k-original-host=shop.example.org knative-serving-revision=shop-00001 x-forwarded-host=%REQ(:authority)%) (host shop.default.svc.cluster.local)
backends:
- default/shop-00001 http1
probes:
- {host: shop.example.org, backend: "", foreign: false}
problems:
hosts:
- domains: 'shop.default.svc.cluster.local'
  routes: |
    / role=traffic/local/* -> default/shop-00001 (set knative-serving-revision=shop-00001)
backends:
- default/shop-00001 http1
probes:
- {host: shop.default.svc.cluster.local, backend: "", foreign: false}
problems:
