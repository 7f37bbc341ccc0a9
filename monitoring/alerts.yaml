# Prometheus alert rules. Each summary ends in what to look at.
groups:
- name: kourier
  rules:
  - alert: KourierControllerAbsent
    expr: absent(kourier_gateways)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No Kourier controller is being scraped. If none runs, gateways keep their last routes and endpoints. Check its pods, and metrics-protocol in config-observability.
  - alert: KourierNoGateways
    expr: sum(kourier_gateways) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No gateway is connected to any controller. Check the gateways' pods and logs.
  - alert: KourierGatewaysUnserved
    # By count, since a mesh may hide which gateway a stream is from. Every replica counts all the ready ones.
    expr: max(kourier_ready_gateways) > sum(kourier_gateways)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: A ready gateway is connected to no controller, so its routes and endpoints are frozen. kourier status names any that is refused.
  - alert: KourierStranger
    expr: max by (address) (kourier_xds_strangers) > 0
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: A client at {{ $labels.address }} asked for xDS, and is not known as a gateway. kourier status says why.
  - alert: KourierGatewayDisconnected
    expr: envoy_control_plane_connected_state == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The gateway {{ $labels.instance }} has lost its controller, and its endpoints are going stale. Check its log, and network policies on port 18000.
  - alert: KourierWatchBroken
    expr: max by (watch) (kourier_watch_broken) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: A controller cannot watch {{ $labels.watch }}, so changes to them reach no gateway. kourier status has the cause.
  - alert: KourierUpdateRejected
    expr: sum(increase(kourier_xds_rejections_total[10m])) > 0
    labels: {severity: warning}
    annotations:
      summary: A gateway rejected an update. kourier status shows its complaint.
  - alert: KourierGatewaysSlow
    expr: histogram_quantile(0.99, sum by (le) (rate(kourier_xds_ack_duration_seconds_bucket[5m]))) > 5
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Changes take over five seconds to reach the gateways. Check their CPU.
  - alert: KourierIngressesNotReady
    # Every replica counts every Ingress.
    expr: max by (reason) (kourier_ingresses{ready!="True"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Ingresses are not Ready because of {{ $labels.reason }}. kourier status names them.
  - alert: KourierRoutesNotServed
    expr: max by (reason) (kourier_routes{reason!=""}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: HTTPRoutes or GRPCRoutes are not served whole because of {{ $labels.reason }}. kourier status names them.
  - alert: KourierKubernetesIngressesNotServed
    expr: max by (reason) (kourier_kubernetes_ingresses{reason!=""}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Kubernetes' Ingresses are not served whole because of {{ $labels.reason }}. kourier status names them.
  - alert: KourierInvalidSettings
    expr: max(kourier_invalid_settings) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A setting is not used as written. kourier status names it.
  - alert: KourierRoutesHeld
    expr: max(kourier_routes_held) > 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: A controller started with no good value for a setting, and sends running gateways no routes. kourier status names it.
  - alert: KourierCertificateExpiring
    expr: min(kourier_certificate_expiry_seconds > 0) - time() < 7 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A served certificate has expired, or will within a week. kourier status names its Secret.
  - alert: KourierIssuerWithoutKeys
    expr: max by (issuer, cause) (kourier_issuer_failing{has_keys="false"}) > 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: A controller has no keys of the issuer {{ $labels.issuer }} ({{ $labels.cause }}), so its tokens get 503 from a new gateway. kourier status says more.
  - alert: KourierIssuerFailing
    expr: max by (issuer, cause) (kourier_issuer_failing{has_keys="true"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The keys of the issuer {{ $labels.issuer }} cannot be fetched ({{ $labels.cause }}), so a new one would not count. kourier status says more.
  - alert: KourierAuthorizerFailing
    # Not any error: a stranger can make some authorizers answer 500, as oauth2-proxy does to a stray callback.
    # The checks that have a prefix are those of rate limits.
    expr: |
      sum(rate(envoy_cluster_ext_authz_error{envoy_ext_authz_prefix=""}[2m]))
        > 0.1 * (sum(rate(envoy_cluster_ext_authz_ok{envoy_ext_authz_prefix=""}[2m])) or vector(0))
    for: 3m
    labels: {severity: critical}
    annotations:
      summary: The external authorizer keeps giving no verdict, so requests get 503, or pass unchecked with extauthz-failure-mode-allow. Check its pods and log.
  - alert: KourierGatewayShortOfMemory
    expr: envoy_overload_memory_pressure > 70 or envoy_overload_pod_memory_pressure > 70
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: The gateway {{ $labels.instance }} is near its memory limit, and will soon refuse requests. Check its open requests, and the sizing rule in docs/performance.md.
  - alert: KourierRoomRunningOut
    # A namespace that has all of it is refused at 89%.
    expr: max(kourier_configuration_memory_bytes / (kourier_configuration_room_bytes > 0)) > 0.75
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The configuration takes over 75% of its room in the gateways' memory, and new Ingresses will soon be left out. kourier status names the largest namespaces; raise the gateways' memory limit.
  - alert: KourierServerErrors
    expr: |
      sum(rate(envoy_http_downstream_rq_xx{envoy_http_conn_manager_prefix="ingress_http", envoy_response_code_class="5"}[5m]))
        / sum(rate(envoy_http_downstream_rq_xx{envoy_http_conn_manager_prefix="ingress_http"}[5m])) > 0.05
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Over 5% of the gateways' responses are 5xx. Read the access log, then ask kourier explain.
  - alert: KourierServiceFailing
    expr: sum by (ingress) (rate(envoy_kourier_server_errors{ingress!=""}[5m])) > 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Requests to {{ $labels.ingress }} keep failing. Check its pods, and the flags of its failures.
  - alert: KourierServiceLimited
    expr: sum by (ingress) (rate(envoy_kourier_failed_requests{flags=~"RL|UO"}[5m])) > 1
    for: 10m
    labels: {severity: info}
    annotations:
      summary: Requests to {{ $labels.ingress }} keep meeting a limit. Check its rate-limit, and max-requests-per-service.
  - alert: KourierRetriesExhausted
    expr: sum by (envoy_cluster_name) (rate(envoy_cluster_upstream_rq_retry_limit_exceeded[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Requests to {{ $labels.envoy_cluster_name }} keep failing after every retry. Check that Service's pods.
