hosts:
- domains: 'broken.example.com'
  routes: |
    /healthz role=*probe :method=GET :path=/healthz k-network-probe=probe -> default/web (answer k-network-hash=incomplete)
    /missing role=traffic/* -> 503
    /header role=traffic/* -> 503
    /half role=traffic/* -> 50% default/web 50% unavailable
    / role=traffic/* -> default/web
backends:
- default/web http1
probes:
- {host: broken.example.com, backend: "", foreign: false}
problems:
- InvalidHost: 'host "a.*.com" is not a DNS name, with or without a leading *.'
- DomainConflict: 'host "api.kube-system.svc" belongs to namespace "kube-system"'
- ServiceMissing: 'Service "default/absent" does not exist'
- InvalidHeader: 'rules[0].http.paths[1]: header "host" cannot be set by appendHeaders'
- PortMissing: 'Service "default/web" has no TCP port "99"'
- HeaderIgnored: 'rules[0].http.paths[3]: header "x-envoy-retry-on" is not set, because it would steer the gateway'
- SecretMissing: 'Secret "default/absent" does not exist'
