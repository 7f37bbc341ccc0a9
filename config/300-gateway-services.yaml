apiVersion: v1
kind: Service
metadata:
  name: kourier
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  type: LoadBalancer
  # With Cluster, every client would arrive with a node's address.
  externalTrafficPolicy: Local
  selector:
    app: 3scale-kourier-gateway
  ports:
  - {name: http2, port: 80, targetPort: 8080}
  - {name: https, port: 443, targetPort: 8443}
---
apiVersion: v1
kind: Service
metadata:
  name: kourier-internal
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  selector:
    app: 3scale-kourier-gateway
  ports:
  - {name: http2, port: 80, targetPort: 8081}
  - {name: https, port: 443, targetPort: 8444}
