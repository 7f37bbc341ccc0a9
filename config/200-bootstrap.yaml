apiVersion: v1
kind: ConfigMap
metadata:
  name: kourier-bootstrap
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
data:
  envoy-bootstrap.yaml: |
    node:
      id: 3scale-kourier-gateway
      cluster: kourier-knative
    admin:
      address:
        socket_address: {address: 127.0.0.1, port_value: 9901}
      ignore_global_conn_limit: true
    overload_manager:
      refresh_interval: 0.02s
      resource_monitors:
      - name: memory
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
          # Our Deployment replaces this with the container's memory limit. With any other, write the limit here.
          max_heap_size_bytes: 1572864000
      # This also sees the kernel's buffers. Envoy refuses it without a cgroup, so our Deployment removes each #cgroup mark only where there is one.
      #cgroup - name: pod_memory
      #cgroup   typed_config: {"@type": type.googleapis.com/envoy.extensions.resource_monitors.cgroup_memory.v3.CgroupMemoryConfig}
      - name: envoy.resource_monitors.global_downstream_max_connections
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
          max_active_downstream_connections: 50000
      buffer_factory_config: {minimum_account_to_track_power_of_two: 12}
      actions:
      - name: envoy.overload_actions.shrink_heap
        triggers:
        - {name: memory, threshold: {value: 0.7}}
        #cgroup - {name: pod_memory, threshold: {value: 0.7}}
      # HTTP/2 streams that hold 512 KiB are reset first, and then ever smaller ones. Envoy resets
      # fifty each time the pressure changes within this range, so the range has to be wide.
      - name: envoy.overload_actions.reset_high_memory_stream
        triggers:
        - {name: memory, scaled: {scaling_threshold: 0.75, saturation_threshold: 0.95}}
        #cgroup - {name: pod_memory, scaled: {scaling_threshold: 0.75, saturation_threshold: 0.95}}
      # Without this, clients that neither read nor leave would keep the gateway refusing requests for good.
      - name: envoy.overload_actions.reduce_timeouts
        triggers:
        - {name: memory, threshold: {value: 0.8}}
        #cgroup - {name: pod_memory, threshold: {value: 0.85}}
        typed_config:
          "@type": type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig
          timer_scale_factors:
          - {timer: HTTP_DOWNSTREAM_CONNECTION_IDLE, min_timeout: 5s}
          - {timer: TRANSPORT_SOCKET_CONNECT, min_timeout: 5s}
          - {timer: HTTP_DOWNSTREAM_STREAM_IDLE, min_timeout: 30s}
      loadshed_points:
      # New requests get 503 from the router, which comes after the health check.
      - name: envoy.load_shed_points.http_downstream_filter_check
        triggers:
        - {name: memory, threshold: {value: 0.8}}
        #cgroup - {name: pod_memory, threshold: {value: 0.85}}
      # Requests that were let in can still grow, so in the end their connections are closed as they send more.
      - name: envoy.load_shed_points.http1_server_abort_dispatch
        triggers:
        - {name: memory, threshold: {value: 0.85}}
        #cgroup - {name: pod_memory, threshold: {value: 0.9}}
      - name: envoy.load_shed_points.http2_server_go_away_and_close_on_dispatch
        triggers:
        - {name: memory, threshold: {value: 0.85}}
        #cgroup - {name: pod_memory, threshold: {value: 0.9}}
      - name: envoy.load_shed_points.tcp_listener_accept
        triggers:
        - {name: memory, threshold: {value: 0.85}}
        #cgroup - {name: pod_memory, threshold: {value: 0.9}}
    layered_runtime:
      layers:
      - name: static
        static_layer:
          # A request's memory grows after it is let in, so one connection must not bring hundreds in at once.
          http.max_requests_per_io_cycle: 8
    dynamic_resources:
      ads_config:
        api_type: DELTA_GRPC
        set_node_on_first_message_only: true
        grpc_services:
        - envoy_grpc:
            cluster_name: xds_cluster
            retry_policy:
              retry_back_off: {base_interval: 0.1s, max_interval: 2s}
      # With a timeout, a new gateway would start without its routes.
      cds_config: {ads: {}, initial_fetch_timeout: 0s}
      lds_config: {ads: {}, initial_fetch_timeout: 0s}
    # Most services are idle, and these keep an idle one small.
    cluster_manager:
      enable_deferred_cluster_creation: true
    deferred_stat_options:
      enable_deferred_creation_stats: true
    # A timer would walk every statistic on the thread that also applies new routes.
    stats_flush_on_admin: true
    # Envoy counts this in flushes of 5 s, and a scrape makes two. So a count of failures goes after 30 to 60 scrapes without one.
    stats_eviction_interval: 300s
    stats_config:
      stats_matcher:
        exclusion_list:
          patterns:
          # Of each route table's statistics, only update_rejected and config_reload are kept.
          - safe_regex:
              regex: '.*\.rds\..*\.(config_reload_time_ms|init_fetch_timeout|update_(attempt|duration|empty|failure|success|time)|version|version_text)'
          # Each secret would have 6 KiB of them.
          - prefix: sds.
          # A histogram costs 4 KB, so a Service's cluster keeps only upstream_rq_time.
          - safe_regex:
              regex: 'cluster\.[^.]*/.*\.(update_duration|upstream_cx_(connect|length)_ms|upstream_rq_per_cx)'
          # Nor does it count features that Kourier never uses.
          - safe_regex:
              regex: 'cluster\.[^.]*/.*\.((assignment|lb_subsets|lb_zone|upstream_internal)_|(circuit_breakers\.high|external|http1)\.).*'
          - safe_regex:
              regex: 'cluster\.[^.]*/.*\.ejections_.*(5xx|gateway_failure|percentage|success_rate)'
    static_resources:
      listeners:
      - name: stats_listener
        address:
          socket_address: {address: 0.0.0.0, port_value: 9000}
        # The kubelet and Prometheus must get an answer from a gateway that is shedding load.
        bypass_overload_manager: true
        ignore_global_conn_limit: true
        per_connection_buffer_limit_bytes: 65536
        filter_chains:
        - filters:
          - name: envoy.filters.network.http_connection_manager
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
              stat_prefix: stats_server
              request_headers_timeout: 10s
              max_request_headers_kb: 16
              http_protocol_options: {accept_http_10: true, default_host_for_http_10: stats}
              http_filters:
              - name: envoy.filters.http.health_check
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.http.health_check.v3.HealthCheck
                  pass_through_mode: false
                  headers:
                  - {name: ":path", string_match: {exact: /ready}}
              # A request starts merging the workers' histograms, and is answered before that ends. So this one goes first.
              - name: merge_histograms
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                  default_source_code:
                    inline_string: |
                      function envoy_on_request(request)
                        request:httpCall("service_stats", {
                          [":method"] = "GET", [":authority"] = "stats", [":path"] = "/stats?type=TextReadouts&usedonly&filter=^$",
                        }, "", 60000)
                      end
              # Nothing tells when the other workers have done their part, which takes them a moment.
              - name: await_histograms
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
                  delay: {fixed_delay: 0.25s, percentage: {numerator: 100}}
              - name: envoy.filters.http.router
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
              route_config:
                virtual_hosts:
                - name: admin_interface
                  domains: ["*"]
                  routes:
                  - match:
                      safe_regex: {regex: '/stats(/prometheus)?'}
                      headers:
                      - {name: ":method", string_match: {exact: GET}}
                    route: {cluster: service_stats, timeout: 60s}
      clusters:
      - name: service_stats
        load_assignment:
          cluster_name: service_stats
          endpoints:
          - lb_endpoints:
            - endpoint:
                address:
                  socket_address: {address: 127.0.0.1, port_value: 9901}
      # This stays last: the mutual-tls overlay appends to it.
      - name: xds_cluster
        type: STRICT_DNS
        connect_timeout: 1s
        typed_extension_protocol_options:
          envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
            "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
            explicit_http_config:
              http2_protocol_options:
                connection_keepalive: {interval: 30s, timeout: 30s}
        load_assignment:
          cluster_name: xds_cluster
          endpoints:
          - lb_endpoints:
            - endpoint:
                address:
                  socket_address: {address: net-kourier-controller.knative-serving, port_value: 18000}
