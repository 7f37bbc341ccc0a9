apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: net-kourier-controller-pdb
  namespace: knative-serving
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: net-kourier-controller
