hosts:
- domains: 'shop.example.org'
  routes: |
    / role=traffic/* hops=*++++++++ -> 508
    /healthz role=probe :method=GET :path=/healthz k-network-probe=probe -> default/shop (set k-original-host=shop.example.org k-network-hash=HASH) (host shop.default.svc.cluster.local) (answer k-network-hash=HASH)
    / role=traffic/* k-network-hash=override -> default/shop (set k-original-host=shop.example.org k-network-hash=HASH) (host shop.default.svc.cluster.local)
    / role=traffic/* -> default/shop (set k-original-host=shop.example.org) (host shop.default.svc.cluster.local)
backends:
- default/shop auto dns
probes:
- {host: shop.example.org, backend: "", foreign: false}
- {host: shop.default.svc.cluster.local, backend: "", foreign: true}
problems:
