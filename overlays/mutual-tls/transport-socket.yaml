# Not applied: the text is added to the bootstrap's xds_cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: transport-socket
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  text: |2
        transport_socket:
          name: envoy.transport_sockets.tls
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
            common_tls_context:
              alpn_protocols: [h2]
              tls_certificate_sds_secret_configs:
              - name: xds-identity
                sds_config: {path_config_source: {path: /tmp/config/xds-identity.yaml}}
              validation_context_sds_secret_config:
                name: xds-trust
                sds_config: {path_config_source: {path: /tmp/config/xds-trust.yaml}}
