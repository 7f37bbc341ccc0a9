# Named as upstream's, which it replaces: a pod with two budgets cannot be evicted at all.
# Upstream's minAvailable of 80% would let neither of two gateways go.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: 3scale-kourier-gateway-pdb
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: 3scale-kourier-gateway
