# For promtool test rules. Each scene lasts 20 minutes.
rule_files: [alerts.yaml]
tests:
- name: a healthy installation with an idle replica, no certificate and a watch that broke for a moment
  interval: 1m
  input_series:
  - {series: 'kourier_gateways{instance="a"}', values: 2+0x20}
  - {series: 'kourier_gateways{instance="b"}', values: 0+0x20}
  - {series: 'kourier_ready_gateways{instance="a"}', values: 2+0x20}
  - {series: 'kourier_ready_gateways{instance="b"}', values: 2+0x20}
  - {series: kourier_routes_held, values: 0+0x20}
  - {series: envoy_control_plane_connected_state, values: 1+0x20}
  - {series: kourier_xds_rejections_total, values: 3+0x20}
  - {series: 'kourier_xds_ack_duration_seconds_bucket{le="1"}', values: 0+9x20}
  - {series: 'kourier_xds_ack_duration_seconds_bucket{le="+Inf"}', values: 0+9x20}
  - {series: 'kourier_ingresses{ready="True"}', values: 5+0x20}
  - {series: 'kourier_ingresses{ready="Unknown", reason="Pending"}', values: 0+0x20}
  - {series: kourier_routes, values: 5+0x20}
  - {series: kourier_invalid_settings, values: 0+0x20}
  - {series: 'kourier_watch_broken{watch="services"}', values: 0+0x17 1 0 0}
  - {series: kourier_certificate_expiry_seconds, values: 0+0x20}
  - {series: 'kourier_issuer_failing{issuer="a", cause="unreachable", has_keys="true"}', values: _x15 1 1 1 stale}
  - {series: envoy_cluster_ext_authz_error, values: 0+1x20}
  - {series: envoy_cluster_ext_authz_ok, values: 0+99x20}
  - {series: 'envoy_http_downstream_rq_xx{envoy_http_conn_manager_prefix="ingress_http", envoy_response_code_class="2"}', values: 0+99x20}
  - {series: 'envoy_http_downstream_rq_xx{envoy_http_conn_manager_prefix="ingress_http", envoy_response_code_class="5"}', values: 0+1x20}
  - {series: envoy_overload_memory_pressure, values: 60+0x20}
  - {series: kourier_configuration_memory_bytes, values: 80+0x20}
  - {series: kourier_configuration_room_bytes, values: 0+0x20}
  - {series: envoy_cluster_upstream_rq_retry_limit_exceeded, values: 4+0x20}
  - {series: 'envoy_kourier_failed_requests{ingress="a/b", code="404", flags="-", attempts="1"}', values: 0+100x20}
  - {series: 'envoy_kourier_server_errors{ingress="a/b"}', values: 0+10x20}
  promql_expr_test:
  - {expr: ALERTS, eval_time: 20m, exp_samples: []}
- name: everything wrong at once
  interval: 1m
  input_series:
  - {series: kourier_gateways, values: 0+0x20}
  - {series: kourier_ready_gateways, values: 2+0x20}
  - {series: 'kourier_xds_strangers{address="127.0.0.6"}', values: 1+0x20}
  - {series: kourier_routes_held, values: 1+0x20}
  - {series: envoy_control_plane_connected_state, values: 0+0x20}
  - {series: kourier_xds_rejections_total, values: 0+0x15 1+0x4}
  - {series: 'kourier_xds_ack_duration_seconds_bucket{le="5"}', values: 0+0x20}
  - {series: 'kourier_xds_ack_duration_seconds_bucket{le="15"}', values: 0+9x20}
  - {series: 'kourier_xds_ack_duration_seconds_bucket{le="+Inf"}', values: 0+9x20}
  - {series: 'kourier_ingresses{ready="False", reason="DomainConflict"}', values: 1+0x20}
  - {series: 'kourier_routes{reason="ServiceMissing"}', values: 1+0x20}
  - {series: 'kourier_kubernetes_ingresses{reason="NotHonoured"}', values: 1+0x20}
  - {series: kourier_invalid_settings, values: 1+0x20}
  - {series: 'kourier_watch_broken{watch="services", instance="a"}', values: 1+0x20}
  - {series: 'kourier_watch_broken{watch="services", instance="b"}', values: 0+0x20}
  - {series: kourier_certificate_expiry_seconds, values: 86400+0x20}
  - {series: 'envoy_http_downstream_rq_xx{envoy_http_conn_manager_prefix="ingress_http", envoy_response_code_class="2"}', values: 0+90x20}
  - {series: 'envoy_http_downstream_rq_xx{envoy_http_conn_manager_prefix="ingress_http", envoy_response_code_class="5"}', values: 0+10x20}
  - {series: 'envoy_cluster_ext_authz_ok{envoy_ext_authz_prefix="client_limits"}', values: 0+100000x20}
  - {series: envoy_overload_memory_pressure, values: 75+0x20}
  - {series: kourier_configuration_memory_bytes, values: 80+0x20}
  - {series: kourier_configuration_room_bytes, values: 100+0x20}
  - {series: 'kourier_issuer_failing{issuer="a", cause="bad-status", has_keys="false"}', values: 1+0x20}
  - {series: 'kourier_issuer_failing{issuer="b", cause="unreachable", has_keys="true"}', values: 1+0x20}
  - {series: envoy_cluster_ext_authz_error, values: 0+1x20}
  - {series: envoy_cluster_upstream_rq_retry_limit_exceeded, values: 0+1x20}
  - {series: 'envoy_kourier_server_errors{ingress="a/b"}', values: 0+100x20}
  - {series: 'envoy_kourier_failed_requests{ingress="a/c", code="429", flags="RL", attempts="0"}', values: 0+100x20}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="KourierNoGateways"}', value: 1}
    - {labels: '{alertname="KourierGatewaysUnserved"}', value: 1}
    - {labels: '{alertname="KourierStranger"}', value: 1}
    - {labels: '{alertname="KourierRoutesHeld"}', value: 1}
    - {labels: '{alertname="KourierGatewayDisconnected"}', value: 1}
    - {labels: '{alertname="KourierWatchBroken"}', value: 1}
    - {labels: '{alertname="KourierUpdateRejected"}', value: 1}
    - {labels: '{alertname="KourierGatewaysSlow"}', value: 1}
    - {labels: '{alertname="KourierIngressesNotReady"}', value: 1}
    - {labels: '{alertname="KourierRoutesNotServed"}', value: 1}
    - {labels: '{alertname="KourierKubernetesIngressesNotServed"}', value: 1}
    - {labels: '{alertname="KourierInvalidSettings"}', value: 1}
    - {labels: '{alertname="KourierCertificateExpiring"}', value: 1}
    - {labels: '{alertname="KourierIssuerWithoutKeys"}', value: 1}
    - {labels: '{alertname="KourierIssuerFailing"}', value: 1}
    - {labels: '{alertname="KourierAuthorizerFailing"}', value: 1}
    - {labels: '{alertname="KourierGatewayShortOfMemory"}', value: 1}
    - {labels: '{alertname="KourierRoomRunningOut"}', value: 1}
    - {labels: '{alertname="KourierServerErrors"}', value: 1}
    - {labels: '{alertname="KourierServiceFailing"}', value: 1}
    - {labels: '{alertname="KourierServiceLimited"}', value: 1}
    - {labels: '{alertname="KourierRetriesExhausted"}', value: 1}
- name: one of three ready gateways is connected to no replica
  interval: 1m
  input_series:
  - {series: 'kourier_gateways{instance="a"}', values: 1+0x20}
  - {series: 'kourier_gateways{instance="b"}', values: 1+0x20}
  - {series: 'kourier_ready_gateways{instance="a"}', values: 3+0x20}
  - {series: 'kourier_ready_gateways{instance="b"}', values: 3+0x20}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="KourierGatewaysUnserved"}', value: 1}
- name: no controller
  interval: 1m
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="KourierControllerAbsent"}', value: 1}
