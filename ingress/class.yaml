apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: kourier
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  controller: kourier.knative.dev/ingress-controller
