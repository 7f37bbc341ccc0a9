apiVersion: apps/v1
kind: Deployment
metadata:
  name: 3scale-kourier-gateway
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels:
      app: 3scale-kourier-gateway
  template:
    metadata:
      labels:
        app: 3scale-kourier-gateway
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9000"
        prometheus.io/path: /stats/prometheus
        # Envoy reads its bootstrap once. A release and the chart fill this in, so that a change replaces the pods.
        checksum/bootstrap: ""
    spec:
      automountServiceAccountToken: false
      # The longest that running requests get. An idle gateway leaves after DRAIN_NOTICE_SECONDS.
      terminationGracePeriodSeconds: 330
      # A preference, so that a cluster with one node, or one node with room, still runs both.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app: 3scale-kourier-gateway
        # Pods that a rollout is about to stop must not count.
        matchLabelKeys: [pod-template-hash]
      containers:
      - name: kourier-gateway
        image: docker.io/envoyproxy/envoy:v1.40.2
        # Envoy reads no variable in its bootstrap, so the memory limit is written into it here.
        command:
        - /bin/bash
        - -ec
        - |
          bootstrap=$(sed "s/max_heap_size_bytes: .*/max_heap_size_bytes: $MEMORY_LIMIT/" /tmp/config/envoy-bootstrap.yaml)
          # The cgroup is the container's own if it has its limit, which the kernel rounds down to a page.
          if read -r limit 2>/dev/null </sys/fs/cgroup/memory.max && [[ $limit != max ]] && (( limit <= MEMORY_LIMIT && limit > MEMORY_LIMIT - 1048576 )); then
            bootstrap=${bootstrap//\#cgroup /}
          fi
          exec /usr/local/bin/envoy --config-yaml "$bootstrap" "$@"
        - envoy
        args:
        # Envoy would start a worker for each of the node's cores, whatever the pod's limit.
        - --concurrency
        - "2"
        - --drain-time-s
        - "15"
        - --disable-hot-restart
        - --file-flush-interval-msec
        - "1000"
        - --log-level
        - warn
        env:
        # How long Kubernetes and load balancers need to stop sending new connections. AWS's wait for two failed checks, 10 s apart.
        - name: DRAIN_NOTICE_SECONDS
          value: "30"
        - name: MEMORY_LIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory}
        ports:
        - {name: http2-external, containerPort: 8080}
        - {name: http2-internal, containerPort: 8081}
        - {name: https-external, containerPort: 8443}
        - {name: https-internal, containerPort: 8444}
        - {name: http-probe, containerPort: 8090}
        - {name: https-probe, containerPort: 9443}
        - {name: metrics, containerPort: 9000}
        lifecycle:
          preStop:
            exec:
              command:
              - /bin/bash
              - -c
              - |
                admin() {
                  exec 3<>/dev/tcp/127.0.0.1/9901 || return
                  printf '%s %s HTTP/1.1\r\nHost: admin\r\nContent-Length: 0\r\nConnection: close\r\n\r\n' "$1" "$2" >&3
                  cat <&3
                }
                admin POST /healthcheck/fail >/dev/null
                sleep "$DRAIN_NOTICE_SECONDS"
                while admin GET '/stats?type=Gauges&filter=ingress_http.downstream_rq_active' | grep -q 'active: [1-9]'; do
                  sleep 0.5
                done
        startupProbe:
          httpGet:
            port: 8081
            path: /ready
            httpHeaders:
            - {name: Host, value: internalkourier}
          periodSeconds: 1
          failureThreshold: 600
        # This port answers even while the gateway sheds load.
        readinessProbe:
          httpGet: &health {port: 9000, path: /ready}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: *health
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 200m, memory: 200Mi}
          limits: {cpu: "2", memory: 1500Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          runAsUser: 65534
          runAsGroup: 65534
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: config-volume, mountPath: /tmp/config}
      volumes:
      - name: config-volume
        configMap:
          name: kourier-bootstrap
