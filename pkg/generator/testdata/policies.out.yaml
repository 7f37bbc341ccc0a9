hosts:
- domains: '*.api.example.com'
  cors: {"allow_origin_string_match":[{"exact":"https://app.example.com","ignore_case":true}],"allow_methods":"GET,POST","allow_headers":"X-Request","expose_headers":"X-Response,grpc-status,grpc-message","max_age":"3600","allow_credentials":true,"forward_not_matching_preflights":false}
  envoy.filters.http.ext_authz: {"check_settings":{"context_extensions":{"client":"kourier","team":"payments","visibility":"ExternalIP"}}}
  grpc_web: {"xds_matcher":{}}
  host_limit: {"xds_matcher":{}}
  host_limit_spent: {"config":{}}
  identity: {"config":{}}
  session_cookie: {"config":{}}
  vary: {"mutations":{"response_mutations":[{"append":{"header":{"key":"vary","value":"Origin"}}},{"append":{"header":{"key":"access-control-expose-headers","value":"retry-after"}}}]}}
  settings: {"response_headers_to_remove":["access-control-allow-origin","access-control-allow-credentials"],"retry_policy":{"retry_on":"reset,connect-failure","num_retries":3,"retry_host_predicate":[{"name":"envoy.retry_host_predicates.previous_hosts","typed_config":{"@type":"type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate"}}],"host_selection_retry_max_attempts":"119"},"request_body_buffer_limit":"1048576"}
  routes: |
    / role=traffic/* upgrade=* :method=GET -> default/api/81/http1/least-request
    / role=traffic/* :method=POST|PATCH -> default/api/81/http2/least-request (retry on connect-failure,refused-stream,reset-before-request)
    / role=traffic/* -> default/api/81/http2/least-request
backends:
- default/api/81/http2/least-request http2
- default/api/81/http1/least-request http1
probes:
- {host: probe-HASH.api.example.com, backend: "", foreign: false}
problems:
hosts:
- domains: 'ledger.default.svc.cluster.local'
  claims: {"rbac":{"rules":{"action":"DENY","policies":{"jwt-audiences":{"permissions":[{"any":true}],"principals":[{"not_id":{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"aud"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ledger"}},{"list_match":{"one_of":{"string_match":{"exact":"ledger"}}}}]}}}}}}]},"jwt-claims":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"admin"}},{"list_match":{"one_of":{"string_match":{"exact":"admin"}}}}]}}}}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ops"}},{"list_match":{"one_of":{"string_match":{"exact":"ops"}}}}]}}}}}]}}}]},"jwt-issuer":{"permissions":[{"any":true}],"principals":[{"not_id":{"and_ids":{"ids":[{"or_ids":{"ids":[{"header":{"name":"authorization","string_match":{"prefix":"Bearer "}}},{"header":{"name":"authorization","string_match":{"prefix":"bearer "}}}]}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"login"},{"key":"alg"}],"value":{"present_match":true}}}}]}}}]}}}}}
  envoy.filters.http.ext_authz: {"disabled":true}
  identity: {"config":{}}
  proxy_errors: {"config":{}}
  session_cookie: {"config":{}}
  source_ranges: {"rbac":{"rules":{"action":"DENY","policies":{"allow-source-ranges":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"and_ids":{"ids":[{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}},{"or_ids":{"ids":[{"remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"remote_ip":{"address_prefix":"::ffff:192.0.2.0","prefix_len":120}},{"remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}},{"and_ids":{"ids":[{"not_id":{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}}},{"or_ids":{"ids":[{"direct_remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"direct_remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}}]}}}]}}}}}
  token: {"requirement_name":"login"}
  settings: {"response_headers_to_remove":["x-kourier-proxy-error","x-kourier-retry-after"],"retry_policy":{"retry_on":"reset,connect-failure,retriable-headers","num_retries":3,"retry_host_predicate":[{"name":"envoy.retry_host_predicates.previous_hosts","typed_config":{"@type":"type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate"}}],"host_selection_retry_max_attempts":"119","rate_limited_retry_back_off":{"reset_headers":[{"name":"x-kourier-retry-after"}]},"retriable_headers":[{"name":"x-kourier-proxy-error","string_match":{"prefix":"failed-"}}]},"request_body_buffer_limit":"1048576"}
  routes: |
    / role=traffic/local/* -> default/api/81/http1
backends:
- default/api/81/http1 http1
probes:
- {host: ledger.default.svc.cluster.local, backend: "", foreign: false}
problems:
hosts:
- domains: 'site.example.com'
  compression: {"overrides":{"response_direction_config":{}}}
  counted_body: {"xds_matcher":{"matcher_list":{"matchers":[{"predicate":{"not_matcher":{"single_predicate":{"input":{"name":"upgrade","typed_config":{"@type":"type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput","header_name":"upgrade"}},"value_match":{"exact":"websocket","ignore_case":true}}}},"on_match":{"action":{"name":"count","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.composite.v3.ExecuteFilterAction","typed_config":{"name":"counted_body","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.body_size_limit.v3.BodySizeLimit","max_request_bytes":"1048576"}}}}}}]}}}
  declared_body: {"abort":{"http_status":413,"percentage":{"numerator":100}},"headers":[{"name":"content-length","range_match":{"end":"1048577"},"invert_match":true}]}
  envoy.filters.http.ext_authz: {"check_settings":{"context_extensions":{"client":"kourier","visibility":"ExternalIP"}}}
  identity: {"config":{}}
  session_cookie: {"config":{}}
  routes: |
    /healthz role=*probe probe=b61dff6cb21596e97031475fec6828e93929e119b411ec0873342e4f377d7909 -> 204
    /healthz role=*probe :method=GET :path=/healthz k-network-probe=probe -> default/api
    /ledger/ role=traffic/* -> default/api/81/http1 (set x-forwarded-prefix=/ledger) (answer x-frame-options=DENY) (retry on reset,connect-failure,retriable-headers) (prefix /) (timeout 1m30s)
      claims: {"rbac":{"rules":{"action":"DENY","policies":{"jwt-audiences":{"permissions":[{"any":true}],"principals":[{"not_id":{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"aud"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ledger"}},{"list_match":{"one_of":{"string_match":{"exact":"ledger"}}}}]}}}}}}]},"jwt-claims":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"admin"}},{"list_match":{"one_of":{"string_match":{"exact":"admin"}}}}]}}}}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ops"}},{"list_match":{"one_of":{"string_match":{"exact":"ops"}}}}]}}}}}]}}}]},"jwt-issuer":{"permissions":[{"any":true}],"principals":[{"not_id":{"and_ids":{"ids":[{"or_ids":{"ids":[{"header":{"name":"authorization","string_match":{"prefix":"Bearer "}}},{"header":{"name":"authorization","string_match":{"prefix":"bearer "}}}]}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"login"},{"key":"alg"}],"value":{"present_match":true}}}}]}}}]}}}}}
      client_limits: {"xds_matcher":{}}
      client_limits_spent: {"config":{}}
      proxy_errors: {"config":{}}
      source_ranges: {"rbac":{"rules":{"action":"DENY","policies":{"allow-source-ranges":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"and_ids":{"ids":[{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}},{"or_ids":{"ids":[{"remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"remote_ip":{"address_prefix":"::ffff:192.0.2.0","prefix_len":120}},{"remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}},{"and_ids":{"ids":[{"not_id":{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}}},{"or_ids":{"ids":[{"direct_remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"direct_remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}}]}}}]}}}}}
      token: {"requirement_name":"login"}
    / role=traffic/* :path=([/\\]|%2[fF]|%5[cC]|(;|%3[bB])[!-.0->@-~]*)+ledger((\?|[/\\]|%2[fF]|%5[cC]|;|%3[bB])\C*)? :path=(/[!-.0->@-~]*){0,0}/(/|[!-.0->@-~]*(\\|%2[fF]|%5[cC]|;|%3[bB]))\C* -> 400
      claims: {"rbac":{"rules":{"action":"DENY","policies":{"jwt-audiences":{"permissions":[{"any":true}],"principals":[{"not_id":{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"aud"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ledger"}},{"list_match":{"one_of":{"string_match":{"exact":"ledger"}}}}]}}}}}}]},"jwt-claims":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"admin"}},{"list_match":{"one_of":{"string_match":{"exact":"admin"}}}}]}}}}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ops"}},{"list_match":{"one_of":{"string_match":{"exact":"ops"}}}}]}}}}}]}}}]},"jwt-issuer":{"permissions":[{"any":true}],"principals":[{"not_id":{"and_ids":{"ids":[{"or_ids":{"ids":[{"header":{"name":"authorization","string_match":{"prefix":"Bearer "}}},{"header":{"name":"authorization","string_match":{"prefix":"bearer "}}}]}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"login"},{"key":"alg"}],"value":{"present_match":true}}}}]}}}]}}}}}
      client_limits: {"xds_matcher":{}}
      client_limits_spent: {"config":{}}
      proxy_errors: {"config":{}}
      source_ranges: {"rbac":{"rules":{"action":"DENY","policies":{"allow-source-ranges":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"and_ids":{"ids":[{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}},{"or_ids":{"ids":[{"remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"remote_ip":{"address_prefix":"::ffff:192.0.2.0","prefix_len":120}},{"remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}},{"and_ids":{"ids":[{"not_id":{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}}},{"or_ids":{"ids":[{"direct_remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"direct_remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}}]}}}]}}}}}
      token: {"requirement_name":"login"}
    /ledger role=traffic/* -> default/api/81/http1 (set x-forwarded-prefix=/ledger) (answer x-frame-options=DENY) (retry on reset,connect-failure,retriable-headers) (prefix /) (timeout 1m30s)
      claims: {"rbac":{"rules":{"action":"DENY","policies":{"jwt-audiences":{"permissions":[{"any":true}],"principals":[{"not_id":{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"aud"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ledger"}},{"list_match":{"one_of":{"string_match":{"exact":"ledger"}}}}]}}}}}}]},"jwt-claims":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"admin"}},{"list_match":{"one_of":{"string_match":{"exact":"admin"}}}}]}}}}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ops"}},{"list_match":{"one_of":{"string_match":{"exact":"ops"}}}}]}}}}}]}}}]},"jwt-issuer":{"permissions":[{"any":true}],"principals":[{"not_id":{"and_ids":{"ids":[{"or_ids":{"ids":[{"header":{"name":"authorization","string_match":{"prefix":"Bearer "}}},{"header":{"name":"authorization","string_match":{"prefix":"bearer "}}}]}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"login"},{"key":"alg"}],"value":{"present_match":true}}}}]}}}]}}}}}
      client_limits: {"xds_matcher":{}}
      client_limits_spent: {"config":{}}
      proxy_errors: {"config":{}}
      source_ranges: {"rbac":{"rules":{"action":"DENY","policies":{"allow-source-ranges":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"and_ids":{"ids":[{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}},{"or_ids":{"ids":[{"remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"remote_ip":{"address_prefix":"::ffff:192.0.2.0","prefix_len":120}},{"remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}},{"and_ids":{"ids":[{"not_id":{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}}},{"or_ids":{"ids":[{"direct_remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"direct_remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}}]}}}]}}}}}
      token: {"requirement_name":"login"}
    / role=traffic/* :path=([/\\]|%2[fF]|%5[cC]|(;|%3[bB])[!-.0->@-~]*)+ledger((\?|[/\\]|%2[fF]|%5[cC]|;|%3[bB])\C*)? :path=(/[!-.0->@-~]*){0,0}/(/|[!-.0->@-~]*(\\|%2[fF]|%5[cC]|;|%3[bB]))\C* -> 400
      claims: {"rbac":{"rules":{"action":"DENY","policies":{"jwt-audiences":{"permissions":[{"any":true}],"principals":[{"not_id":{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"aud"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ledger"}},{"list_match":{"one_of":{"string_match":{"exact":"ledger"}}}}]}}}}}}]},"jwt-claims":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"admin"}},{"list_match":{"one_of":{"string_match":{"exact":"admin"}}}}]}}}}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ops"}},{"list_match":{"one_of":{"string_match":{"exact":"ops"}}}}]}}}}}]}}}]},"jwt-issuer":{"permissions":[{"any":true}],"principals":[{"not_id":{"and_ids":{"ids":[{"or_ids":{"ids":[{"header":{"name":"authorization","string_match":{"prefix":"Bearer "}}},{"header":{"name":"authorization","string_match":{"prefix":"bearer "}}}]}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"login"},{"key":"alg"}],"value":{"present_match":true}}}}]}}}]}}}}}
      client_limits: {"xds_matcher":{}}
      client_limits_spent: {"config":{}}
      proxy_errors: {"config":{}}
      source_ranges: {"rbac":{"rules":{"action":"DENY","policies":{"allow-source-ranges":{"permissions":[{"any":true}],"principals":[{"not_id":{"or_ids":{"ids":[{"and_ids":{"ids":[{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}},{"or_ids":{"ids":[{"remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"remote_ip":{"address_prefix":"::ffff:192.0.2.0","prefix_len":120}},{"remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}},{"and_ids":{"ids":[{"not_id":{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}}},{"or_ids":{"ids":[{"direct_remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"direct_remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}}]}}}]}}}}}
      token: {"requirement_name":"login"}
    / role=traffic/* upgrade=* :method=GET -> default/api/81/http1 (answer x-frame-options=DENY) (timeout 1m30s)
    / role=traffic/* -> default/api (answer x-frame-options=DENY) (timeout 1m30s)
backends:
- default/api/81/http1 http1
- default/api http2
probes:
- {host: site.example.com, backend: "", foreign: false}
problems:
hosts:
- domains: 'old.example.com'
  envoy.filters.http.ext_authz: {"check_settings":{"context_extensions":{"client":"kourier","visibility":"ExternalIP"}}}
  identity: {"config":{}}
  over_https: {"mutations":{"response_mutations":[{"append":{"header":{"key":"strict-transport-security","value":"max-age=600"},"append_action":"OVERWRITE_IF_EXISTS_OR_ADD"}}]}}
  session_cookie: {"config":{}}
  settings: {"retry_policy":{"retry_on":"reset,connect-failure","num_retries":3,"retry_host_predicate":[{"name":"envoy.retry_host_predicates.previous_hosts","typed_config":{"@type":"type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate"}}],"host_selection_retry_max_attempts":"119"},"request_body_buffer_limit":"1048576"}
  routes: |
    / role=traffic/* upgrade=* :method=GET cookie=* role=traffic/public/* :authority!=site.example.com :authority!=site.example.com:* -> redirect {"scheme_redirect":"https","host_redirect":"site.example.com","regex_rewrite":{"pattern":{"regex":"^/"},"substitution":"/old/"},"response_code":"PERMANENT_REDIRECT"}
      envoy.filters.http.ext_authz: {"disabled":true}
    / role=traffic/* upgrade=* :method=GET cookie=* -> default/api/81/http1
    / role=traffic/* upgrade=* :method=GET role=traffic/public/* :authority!=site.example.com :authority!=site.example.com:* -> redirect {"scheme_redirect":"https","host_redirect":"site.example.com","regex_rewrite":{"pattern":{"regex":"^/"},"substitution":"/old/"},"response_code":"PERMANENT_REDIRECT"}
      envoy.filters.http.ext_authz: {"disabled":true}
    / role=traffic/* upgrade=* :method=GET -> default/api/81/http1 (answer set-cookie=canary=d53b356d3e1e; Path=/; HttpOnly; SameSite=Lax)
      private: {"xds_matcher":{}}
    / role=traffic/* cookie=* role=traffic/public/* :authority!=site.example.com :authority!=site.example.com:* -> redirect {"scheme_redirect":"https","host_redirect":"site.example.com","regex_rewrite":{"pattern":{"regex":"^/"},"substitution":"/old/"},"response_code":"PERMANENT_REDIRECT"}
      envoy.filters.http.ext_authz: {"disabled":true}
    / role=traffic/* cookie=* -> default/api
    / role=traffic/* role=traffic/public/* :authority!=site.example.com :authority!=site.example.com:* -> redirect {"scheme_redirect":"https","host_redirect":"site.example.com","regex_rewrite":{"pattern":{"regex":"^/"},"substitution":"/old/"},"response_code":"PERMANENT_REDIRECT"}
      envoy.filters.http.ext_authz: {"disabled":true}
    / role=traffic/* -> default/api (answer set-cookie=canary=d53b356d3e1e; Path=/; HttpOnly; SameSite=Lax)
      private: {"xds_matcher":{}}
backends:
- default/api http2
- default/api/81/http1 http1
probes:
- {host: old.example.com, backend: "", foreign: false}
problems:
