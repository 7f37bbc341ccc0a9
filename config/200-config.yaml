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
