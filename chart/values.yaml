# The class of Knative's Ingresses to serve. Each installation in a cluster needs its own.
ingressClass: kourier.ingress.networking.knative.dev

# The keys of config-kourier, such as retry-on-upstream-transient-failures: true. A list may be written as one.
# A change restarts nothing.
config: {}

# For both Deployments, as in a pod's spec.
imagePullSecrets: []
# For every object, and the pods.
commonLabels: {}

gatewayAPI:
  # Serve HTTPRoutes and GRPCRoutes: this adds the rights, a GatewayClass and the shared Gateway. Install the API's CRDs first.
  enabled: false
  # For the shared Gateway. Listeners replace the two that admit the namespaces labelled kourier.knative.dev/routes=true.
  listeners: []
  annotations: {}

ingress:
  # Serve Kubernetes' own Ingresses: this adds the rights, and the IngressClass kourier.
  enabled: false
  # Serve those that name no class too.
  default: false

controller:
  # make dist fills this in.
  image: ""
  # Where it runs, and reads Knative's ConfigMaps. The default is the release's namespace.
  namespace: ""
  replicas: 2
  resources:
    requests: {cpu: 200m, memory: 200Mi}
    limits: {cpu: "1", memory: 500Mi}
  # Admit only gateways to the xDS port.
  networkPolicy: true
  serviceAccountAnnotations: {}
  # Variables by name, such as KUBE_API_QPS: 100.
  env: {}
  # How many pods a node drain may take at once, or a percentage.
  maxUnavailable: 1
  # For the Deployment, and for its pods. The label app is the chart's own.
  labels: {}
  annotations: {}
  podLabels: {}
  podAnnotations: {}
  # These are as in a pod's spec. Constraints replace the default, which spreads the pods over nodes.
  imagePullPolicy: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  dnsConfig: {}
  podSecurityContext: {}
  # The container's. Each field replaces the chart's own, and null removes it.
  securityContext: {}
  extraVolumes: []
  extraVolumeMounts: []
  extraContainers: []

gateway:
  image: docker.io/envoyproxy/envoy:v1.40.2
  namespace: kourier-system
  # Unless it exists. It stays after helm uninstall.
  createNamespace: true
  # The autoscaler's range. Make them equal for a fixed number.
  minReplicas: 2
  maxReplicas: 10
  # It aims at this percentage of the CPU request.
  targetCPUUtilization: 100
  # Envoy gets a worker for each CPU of the limit, rounded up, or of the request if the limit is null.
  # It sheds load as it nears the memory limit. No request may be above its limit.
  resources:
    requests: {cpu: 200m, memory: 200Mi}
    limits: {cpu: "2", memory: 1500Mi}
  # Past so many connections, a gateway closes new ones.
  maxConnections: 50000
  # Where the kubelet and Prometheus reach it. On an IPv6-only cluster, "::".
  statsAddress: 0.0.0.0
  # Of Envoy's own log.
  logLevel: warn
  # The longest that a stopping gateway waits for its requests, with DRAIN_NOTICE_SECONDS.
  terminationGracePeriodSeconds: 330
  # The public Service, kourier. Fields are as in a Service's spec, and an empty one is left out.
  service:
    type: LoadBalancer
    labels: {}
    annotations: {}
    # Local keeps the client's address, and is the default for a LoadBalancer. For a NodePort that is Cluster, with which every node answers.
    externalTrafficPolicy: ""
    loadBalancerIP: ""
    loadBalancerClass: ""
    loadBalancerSourceRanges: []
    allocateLoadBalancerNodePorts: true
    # With 0, Kubernetes chooses.
    nodePorts: {http: 0, https: 0}
    healthCheckNodePort: 0
    externalIPs: []
    clusterIP: ""
    sessionAffinity: ""
    # With IPv6 or a dual stack, config.listen-ip-addresses defaults to both families.
    ipFamilyPolicy: ""
    ipFamilies: []
  # The cluster-local one, kourier-internal.
  internalService:
    labels: {}
    annotations: {}
    ipFamilyPolicy: ""
    ipFamilies: []
    trafficDistribution: ""
  # These are as for the controller. Its one variable is DRAIN_NOTICE_SECONDS.
  env: {}
  maxUnavailable: 1
  labels: {}
  annotations: {}
  podLabels: {}
  podAnnotations: {}
  imagePullPolicy: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  dnsConfig: {}
  podSecurityContext: {}
  securityContext: {}
  extraVolumes: []
  extraVolumeMounts: []
  extraContainers: []

# Mutual TLS between the gateways and the controller.
mutualTLS:
  enabled: false
  certManager:
    # Without it, supply two Secrets with tls.crt, tls.key and ca.crt: kourier-xds-server, for the DNS name
    # net-kourier-controller, in the controller's namespace, and kourier-xds-client in the gateways'.
    enabled: true
    # Where cert-manager looks for a ClusterIssuer's Secret.
    namespace: cert-manager

monitoring:
  # The Prometheus Operator's PodMonitors, for the controller and the gateways.
  podMonitors: false
  # Its PrometheusRule, with the alerts.
  alerts: false
  # A ConfigMap with the dashboard, labelled for Grafana's sidecar.
  dashboard: false
  # For all of these, such as the label that your Prometheus selects by.
  labels: {}
