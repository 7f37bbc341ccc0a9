hosts:
- domains: '*.api.example.com'
  cors: {"allow_origin_string_match":[{"exact":"https://app.example.com","ignore_case":true}],"allow_methods":"GET,POST","allow_headers":"X-Request","expose_headers":"X-Response,grpc-status,grpc-message","max_age":"3600","allow_credentials":true,"forward_not_matching_preflights":false}
  envoy.filters.http.ext_authz: {"check_settings":{"context_extensions":{"client":"kourier","team":"payments","visibility":"ExternalIP"}}}
  grpc_web: {"xds_matcher":{}}
  rate_limit: {"stat_prefix":"rate_limit","token_bucket":{"max_tokens":20,"tokens_per_fill":20,"fill_interval":"60s"},"filter_enabled":{"default_value":{"numerator":100}},"filter_enforced":{"default_value":{"numerator":100}},"response_headers_to_add":[{"header":{"key":"retry-after","value":"3"},"append_action":"OVERWRITE_IF_EXISTS_OR_ADD"}]}
  vary: {"mutations":{"response_mutations":[{"append":{"header":{"key":"vary","value":"Origin"}}}]}}
  settings: {"retry_policy":{"retry_on":"reset,connect-failure","num_retries":3,"retry_host_predicate":[{"name":"envoy.retry_host_predicates.previous_hosts","typed_config":{"@type":"type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate"}}],"host_selection_retry_max_attempts":"5"},"request_body_buffer_limit":"1048576"}
  routes: |
    / role=traffic/* :method=POST|PATCH -> default/api (retry on connect-failure,refused-stream,reset-before-request)
    / role=traffic/* -> default/api
backends:
- default/api http2
probes:
- {host: probe-HASH.api.example.com, backend: "", foreign: false}
problems:
hosts:
- domains: 'ledger.default.svc.cluster.local'
  claims: {"rbac":{"rules":{"policies":{"admitted":{"permissions":[{"any":true}],"principals":[{"and_ids":{"ids":[{"or_ids":{"ids":[{"header":{"name":"authorization","string_match":{"prefix":"Bearer "}}},{"header":{"name":"authorization","string_match":{"prefix":"bearer "}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"login"},{"key":"alg"}],"value":{"present_match":true}}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"aud"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ledger"}},{"list_match":{"one_of":{"string_match":{"exact":"ledger"}}}}]}}}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"admin"}},{"list_match":{"one_of":{"string_match":{"exact":"admin"}}}}]}}}}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ops"}},{"list_match":{"one_of":{"string_match":{"exact":"ops"}}}}]}}}}}]}}]}}]}}}}}
  envoy.filters.http.ext_authz: {"disabled":true}
  proxy_errors: {"config":{}}
  source_ranges: {"rbac":{"rules":{"policies":{"admitted":{"permissions":[{"any":true}],"principals":[{"or_ids":{"ids":[{"and_ids":{"ids":[{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}},{"or_ids":{"ids":[{"remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"remote_ip":{"address_prefix":"::ffff:192.0.2.0","prefix_len":120}},{"remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}},{"and_ids":{"ids":[{"not_id":{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}}},{"or_ids":{"ids":[{"direct_remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"direct_remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}}]}}]}}}}}
  token: {"requirement_name":"login"}
  settings: {"retry_policy":{"retry_on":"reset,connect-failure,retriable-headers","num_retries":3,"retry_host_predicate":[{"name":"envoy.retry_host_predicates.previous_hosts","typed_config":{"@type":"type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate"}}],"host_selection_retry_max_attempts":"5","rate_limited_retry_back_off":{"reset_headers":[{"name":"x-kourier-retry-after"}]},"retriable_headers":[{"name":"x-kourier-proxy-error","string_match":{"prefix":"failed-"}}]},"request_body_buffer_limit":"1048576"}
  routes: |
    / role=traffic/local/* -> default/api/81/http1
backends:
- default/api/81/http1 http1
probes:
- {host: ledger.default.svc.cluster.local, backend: "", foreign: false}
problems:
hosts:
- domains: 'site.example.com'
  client_rate_limit: {"stat_prefix":"client_rate_limit","token_bucket":{"max_tokens":4294967295,"tokens_per_fill":4294967295,"fill_interval":"1s"},"filter_enabled":{"default_value":{"numerator":100}},"filter_enforced":{"default_value":{"numerator":100}},"response_headers_to_add":[{"header":{"key":"retry-after","value":"1"},"append_action":"OVERWRITE_IF_EXISTS_OR_ADD"}],"descriptors":[{"entries":[{"key":"limit","value":"default/ledger"},{"key":"client"}],"token_bucket":{"max_tokens":5,"tokens_per_fill":5,"fill_interval":"1s"}}],"stage":1,"max_dynamic_descriptors":4096}
  compression: {"overrides":{"response_direction_config":{}}}
  counted_body: {"xds_matcher":{"matcher_list":{"matchers":[{"predicate":{"not_matcher":{"single_predicate":{"input":{"name":"upgrade","typed_config":{"@type":"type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput","header_name":"upgrade"}},"value_match":{"exact":"websocket","ignore_case":true}}}},"on_match":{"action":{"name":"count","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.composite.v3.ExecuteFilterAction","typed_config":{"name":"counted_body","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.body_size_limit.v3.BodySizeLimit","max_request_bytes":"1048576"}}}}}}]}}}
  declared_body: {"abort":{"http_status":413,"percentage":{"numerator":100}},"headers":[{"name":"content-length","range_match":{"end":"1048577"},"invert_match":true}]}
  envoy.filters.http.ext_authz: {"check_settings":{"context_extensions":{"client":"kourier","visibility":"ExternalIP"}}}
  routes: |
    /healthz role=*probe probe=b61dff6cb21596e97031475fec6828e93929e119b411ec0873342e4f377d7909 -> 204
    /healthz role=*probe :method=GET :path=/healthz k-network-probe=probe -> default/api
    /ledger/ role=traffic/* -> default/api/81/http1 (set x-forwarded-prefix=/ledger) (answer x-frame-options=DENY) (retry on reset,connect-failure,retriable-headers) (prefix /) (timeout 1m30s) (counted by {"stage":1,"actions":[{"header_value_match":{"descriptor_value":"default/ledger","descriptor_key":"limit","expect_match":true,"headers":[{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}]}},{"extension":{"name":"client","typed_config":{"@type":"type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.SourceIPInput"}}}]} {"stage":1,"actions":[{"header_value_match":{"descriptor_value":"default/ledger","descriptor_key":"limit","expect_match":false,"headers":[{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}]}},{"extension":{"name":"client","typed_config":{"@type":"type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.DirectSourceIPInput"}}}]})
      claims: {"rbac":{"rules":{"policies":{"admitted":{"permissions":[{"any":true}],"principals":[{"and_ids":{"ids":[{"or_ids":{"ids":[{"header":{"name":"authorization","string_match":{"prefix":"Bearer "}}},{"header":{"name":"authorization","string_match":{"prefix":"bearer "}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"login"},{"key":"alg"}],"value":{"present_match":true}}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"aud"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ledger"}},{"list_match":{"one_of":{"string_match":{"exact":"ledger"}}}}]}}}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"admin"}},{"list_match":{"one_of":{"string_match":{"exact":"admin"}}}}]}}}}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ops"}},{"list_match":{"one_of":{"string_match":{"exact":"ops"}}}}]}}}}}]}}]}}]}}}}}
      proxy_errors: {"config":{}}
      source_ranges: {"rbac":{"rules":{"policies":{"admitted":{"permissions":[{"any":true}],"principals":[{"or_ids":{"ids":[{"and_ids":{"ids":[{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}},{"or_ids":{"ids":[{"remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"remote_ip":{"address_prefix":"::ffff:192.0.2.0","prefix_len":120}},{"remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}},{"and_ids":{"ids":[{"not_id":{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}}},{"or_ids":{"ids":[{"direct_remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"direct_remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}}]}}]}}}}}
      token: {"requirement_name":"login"}
    /ledger role=traffic/* -> default/api/81/http1 (set x-forwarded-prefix=/ledger) (answer x-frame-options=DENY) (retry on reset,connect-failure,retriable-headers) (prefix /) (timeout 1m30s) (counted by {"stage":1,"actions":[{"header_value_match":{"descriptor_value":"default/ledger","descriptor_key":"limit","expect_match":true,"headers":[{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}]}},{"extension":{"name":"client","typed_config":{"@type":"type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.SourceIPInput"}}}]} {"stage":1,"actions":[{"header_value_match":{"descriptor_value":"default/ledger","descriptor_key":"limit","expect_match":false,"headers":[{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}]}},{"extension":{"name":"client","typed_config":{"@type":"type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.DirectSourceIPInput"}}}]})
      claims: {"rbac":{"rules":{"policies":{"admitted":{"permissions":[{"any":true}],"principals":[{"and_ids":{"ids":[{"or_ids":{"ids":[{"header":{"name":"authorization","string_match":{"prefix":"Bearer "}}},{"header":{"name":"authorization","string_match":{"prefix":"bearer "}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"login"},{"key":"alg"}],"value":{"present_match":true}}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"aud"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ledger"}},{"list_match":{"one_of":{"string_match":{"exact":"ledger"}}}}]}}}}}]}},{"or_ids":{"ids":[{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"admin"}},{"list_match":{"one_of":{"string_match":{"exact":"admin"}}}}]}}}}},{"sourced_metadata":{"metadata_matcher":{"filter":"envoy.filters.http.jwt_authn","path":[{"key":"/payload"},{"key":"groups"}],"value":{"or_match":{"value_matchers":[{"string_match":{"exact":"ops"}},{"list_match":{"one_of":{"string_match":{"exact":"ops"}}}}]}}}}}]}}]}}]}}}}}
      proxy_errors: {"config":{}}
      source_ranges: {"rbac":{"rules":{"policies":{"admitted":{"permissions":[{"any":true}],"principals":[{"or_ids":{"ids":[{"and_ids":{"ids":[{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}},{"or_ids":{"ids":[{"remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"remote_ip":{"address_prefix":"::ffff:192.0.2.0","prefix_len":120}},{"remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}},{"and_ids":{"ids":[{"not_id":{"header":{"name":"x-kourier-role","string_match":{"prefix":"traffic/public/proxied/"}}}},{"or_ids":{"ids":[{"direct_remote_ip":{"address_prefix":"192.0.2.0","prefix_len":24}},{"direct_remote_ip":{"address_prefix":"2001:db8::","prefix_len":32}}]}}]}}]}}]}}}}}
      token: {"requirement_name":"login"}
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
  settings: {"retry_policy":{"retry_on":"reset,connect-failure","num_retries":3,"retry_host_predicate":[{"name":"envoy.retry_host_predicates.previous_hosts","typed_config":{"@type":"type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate"}}],"host_selection_retry_max_attempts":"5"},"request_body_buffer_limit":"1048576"}
  routes: |
    / role=traffic/* cookie=(\C*[;, ])?canary=d53b356d3e1e([;, ]\C*)? role=traffic/public/* :authority!=site.example.com :authority!=site.example.com:* role=*/https -> redirect {"scheme_redirect":"https","host_redirect":"site.example.com","regex_rewrite":{"pattern":{"regex":"^/"},"substitution":"/old/"},"response_code":"PERMANENT_REDIRECT"}
      envoy.filters.http.ext_authz: {"disabled":true}
    / role=traffic/* cookie=(\C*[;, ])?canary=d53b356d3e1e([;, ]\C*)? role=traffic/public/* :authority!=site.example.com :authority!=site.example.com:* -> redirect {"scheme_redirect":"https","host_redirect":"site.example.com","regex_rewrite":{"pattern":{"regex":"^/"},"substitution":"/old/"},"response_code":"PERMANENT_REDIRECT"}
      envoy.filters.http.ext_authz: {"disabled":true}
    / role=traffic/* cookie=(\C*[;, ])?canary=d53b356d3e1e([;, ]\C*)? role=*/https -> default/api (answer strict-transport-security=max-age=600)
    / role=traffic/* cookie=(\C*[;, ])?canary=d53b356d3e1e([;, ]\C*)? -> default/api
    / role=traffic/* role=traffic/public/* :authority!=site.example.com :authority!=site.example.com:* role=*/https -> redirect {"scheme_redirect":"https","host_redirect":"site.example.com","regex_rewrite":{"pattern":{"regex":"^/"},"substitution":"/old/"},"response_code":"PERMANENT_REDIRECT"}
      envoy.filters.http.ext_authz: {"disabled":true}
    / role=traffic/* role=traffic/public/* :authority!=site.example.com :authority!=site.example.com:* -> redirect {"scheme_redirect":"https","host_redirect":"site.example.com","regex_rewrite":{"pattern":{"regex":"^/"},"substitution":"/old/"},"response_code":"PERMANENT_REDIRECT"}
      envoy.filters.http.ext_authz: {"disabled":true}
    / role=traffic/* role=*/https -> default/api (answer set-cookie=canary=d53b356d3e1e; Path=/; HttpOnly; SameSite=Lax strict-transport-security=max-age=600)
    / role=traffic/* -> default/api (answer set-cookie=canary=d53b356d3e1e; Path=/; HttpOnly; SameSite=Lax)
backends:
- default/api http2
probes:
- {host: old.example.com, backend: "", foreign: false}
problems:
