hosts:
- domains: 'shop.example.org'
  host_limit: {"xds_matcher":{}}
  host_limit_spent: {"config":{}}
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
