# A second guard for xDS, which carries every private key. The controller itself serves only gateways.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: net-kourier-controller
  namespace: knative-serving
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  podSelector:
    matchLabels:
      app: net-kourier-controller
  policyTypes: [Ingress]
  ingress:
  - ports:
    - port: 18000
    from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: kourier-system
      podSelector:
        matchLabels:
          app: 3scale-kourier-gateway
    # The Knative Operator puts the gateways beside the controller.
    - podSelector:
        matchLabels:
          app: 3scale-kourier-gateway
  - ports:
    - port: 9090
    - port: 8008
    - port: 18001
