apiVersion: apps/v1
kind: Deployment
metadata:
  name: net-kourier-controller
  namespace: knative-serving
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels:
      app: net-kourier-controller
  template:
    metadata:
      labels:
        app: net-kourier-controller
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: net-kourier
      # A preference, so that a cluster with one node, or one node with room, still runs both.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app: net-kourier-controller
        # Pods that a rollout is about to stop must not count.
        matchLabelKeys: [pod-template-hash]
      containers:
      - name: controller
        image: ko://github.com/kourier/kourier/cmd/kourier
        env:
        - name: SYSTEM_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: KOURIER_GATEWAY_NAMESPACE
          value: kourier-system
        ports:
        - {name: tcp-xds, containerPort: 18000}
        - {name: metrics, containerPort: 9090}
        - {name: profiling, containerPort: 8008}
        readinessProbe:
          grpc: {port: 18000}
          periodSeconds: 2
        livenessProbe:
          grpc: {port: 18000}
          periodSeconds: 10
          failureThreshold: 6
        resources:
          requests: {cpu: 200m, memory: 200Mi}
          limits: {cpu: "1", memory: 500Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: net-kourier-controller
  namespace: knative-serving
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  selector:
    app: net-kourier-controller
  ports:
  # A mesh would proxy a gRPC port as HTTP, and the controller refuses xDS that an HTTP proxy has forwarded.
  - {name: tcp-xds, appProtocol: tcp, port: 18000, targetPort: 18000}
  - {name: http-metrics, port: 9090, targetPort: 9090}
