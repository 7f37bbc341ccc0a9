apiVersion: v1
kind: ConfigMap
metadata:
  name: config-kourier
  namespace: knative-serving
  labels:
    networking.knative.dev/ingress-provider: kourier
data:
  _example: |
    # Nothing in this block takes effect. Copy a key out of it, beside _example, to set it.

    # Retry a request when the gateway's own connection, to the activator or a queue-proxy, is refused or dropped. By itself this retries no status.
    retry-on-upstream-transient-failures: "false"

    # With retries on, also retry a 502 in which the activator or a queue-proxy reports that its own connection failed.
    retry-on-knative-proxy-errors: "false"

    # How many retries may follow the first try, from 1 to 10.
    retry-attempts: "3"

    # The largest request body that is kept for a retry, in bytes or as a quantity such as 4Mi.
    retry-max-body-bytes: "1048576"

    # If false, POST and PATCH are retried only where they cannot have reached the application.
    retry-non-idempotent-requests: "true"

    # Serve the Gateway API's Gateways, HTTPRoutes and GRPCRoutes. Give the controller its rights for them first; see docs/gateway-api.md.
    enable-gateway-api: "false"

    # Apply trusted-hops-count, enable-proxy-protocol and use-remote-address to Gateways with their own address too. Each of those must then be behind such a proxy.
    trust-proxies-at-own-addresses: "false"

    # Serve Kubernetes' own Ingresses. Give the controller its rights for them first; see docs/ingress.md.
    enable-ingress: "false"

    # The namespaces whose Ingresses may have a rule or a defaultBackend for all hosts that nothing else serves.
    hostless-ingress-namespaces: ""

    # Write an access log on the gateway's standard output.
    enable-service-access-logging: "true"

    # text or json. JSON lines name the Ingress, the revision, the attempts and the response flags.
    service-access-log-format: "text"

    # An Envoy format string for the text log. Without one, lines have Envoy's usual fields.
    service-access-log-template: ""

    # Log only requests with a status of 400 or more, or with a response flag.
    service-access-log-errors-only: "false"

    # Count each Ingress's failed requests, for the dashboard and the alerts.
    count-failed-requests: "true"

    # The addresses that gateways listen on, comma-separated. Use :: for IPv6, and both for dual stack.
    listen-ip-addresses: "0.0.0.0"

    # Require the PROXY protocol on the public ports, and take the client's address from it.
    enable-proxy-protocol: "false"

    # false passes on X-Forwarded-For and the headers like it as a client wrote them. true appends the connection's address on the cluster-local ports and behind trusted hops too, and replaces X-Request-Id.
    use-remote-address: ""

    # How many proxies in front of the gateway are trusted to write X-Forwarded-For and the headers like it.
    trusted-hops-count: "0"

    # Let private source ranges admit clients on the public ports although the Service has externalTrafficPolicy: Cluster. Set it if your network keeps clients' addresses anyway, or if all callers are internal.
    trust-private-source-ranges: "false"

    # End a request that has been silent for this long. 0s never does, unless the gateway is out of memory.
    stream-idle-timeout: "0s"

    # How long a client may take over each of a PROXY header, a TLS handshake and a request's headers.
    request-headers-timeout: "30s"

    # Close a client's connection that has had no request for this long. Keep it above your load balancer's.
    connection-idle-timeout: "1h"

    # Close a connection to a backend that has had no request for this long. Each costs a gateway about 20 KiB.
    backend-idle-timeout: "1m"

    # Drop a backend's connection when it has taken no data for this long. That frees requests from a lost node, and also cuts a large upload in a longer cold start. 0s never does.
    backend-silence-timeout: "0s"

    # How many unfinished requests, websockets included, each gateway lets one revision have. Further ones get 503.
    max-requests-per-service: "10000"

    # How many requests one HTTP/2 connection to a public port may have open. The cluster-local ports allow 1,024.
    max-http2-streams: "250"

    # The most that the headers of a request, or of a response, may come to.
    max-header-bytes: "128Ki"

    # How much a gateway keeps for a connection whose peer does not read.
    connection-buffer-bytes: "128Ki"

    # The same for a client's HTTP/2 stream. An upload over HTTP/2 sends at most this much in each round trip.
    http2-window-bytes: "1Mi"

    # The same for an HTTP/2 stream to a backend, and so for a download from one.
    backend-http2-window-bytes: "512Ki"

    # standard resolves dot segments and needless escapes before routing and authorization, and refuses hidden ones. merge-slashes also turns // into /. none leaves paths as sent.
    path-normalization: "standard"

    # Remove every request header with an underscore in its name, and not only those that pass for one of the gateway's.
    drop-headers-with-underscores: "false"

    # Add no server header to responses.
    disable-envoy-server-header: "false"

    # The Secret with the default certificate for public hosts. Defaults to CERTS_SECRET_NAME.
    certs-secret-name: ""

    # That Secret's namespace. Defaults to CERTS_SECRET_NAMESPACE, then to the system namespace.
    certs-secret-namespace: ""

    # The Secret in the system namespace with the default certificate for the cluster-local TLS port.
    cluster-cert-secret: ""

    # Make room for about this many hosts with a certificate of their own, so that one more takes a gateway milliseconds. Worth it from some 500; see docs/https.md.
    certificate-slots: "0"

    # The TLS 1.2 cipher suites that clients may use, comma-separated. Defaults to Envoy's.
    cipher-suites: ""

    # Sign handshakes with the CryptoMB provider, except in certificate-slots. Needs Envoy's contrib build and a CPU with AVX-512.
    enable-cryptomb: "false"

    # The external authorizer, as host:port.
    extauthz-host: ""

    # grpc, http or https. https verifies the authorizer against the system's roots and the trust bundles.
    extauthz-protocol: "grpc"

    # Let requests in when the authorizer cannot be reached. Otherwise they get 503.
    extauthz-failure-mode-allow: "false"

    # How much of a request's body the authorizer sees. It sees none of a gRPC call's.
    extauthz-max-request-body-bytes: "8192"

    # How long to wait for the authorizer, in milliseconds or as a duration.
    extauthz-timeout: "2000"

    # Put before the request's path in the call to an HTTP authorizer, which then gets the path alone in X-Forwarded-Uri.
    extauthz-path-prefix: ""

    # Send the body to a gRPC authorizer as bytes, not as text. Also read as extauthz-pack-as-byte.
    extauthz-pack-as-bytes: "false"

    # The client's headers that an HTTP authorizer gets besides Host and Authorization, such as Cookie.
    extauthz-request-headers: ""

    # The authorizer's headers that reach the application. A client's own are removed, except Authorization and Cookie.
    extauthz-upstream-headers: ""

    # Honour the annotation by which an Ingress skips the authorizer, on all its hosts or on the cluster-local ones.
    extauthz-allow-opt-out: "false"

    # The issuers whose tokens an Ingress may ask for: a YAML list of name and issuer, with optional audiences, and jwks-uri or an inline jwks in place of discovery.
    jwt-issuers: ""

    # Annotations for many Ingresses: a YAML list of set, with optional namespaces, selector and enforced.
    policy-defaults: ""

    # Addresses and CIDRs that get xDS, and with it every private key, besides the gateways' own. For a mesh or masquerading that hides those.
    xds-allow-source-ranges: ""

    # grpc or http/protobuf.
    tracing-protocol: "grpc"

    # The OTLP collector, as host:port or a URL. Traces carry the W3C trace context.
    tracing-endpoint: ""

    # The share of requests that are traced, from 0 to 1.
    tracing-sampling-rate: "1.0"

    # The service name on the gateway's spans.
    tracing-service-name: "kourier-knative"
