apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: kourier
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  controllerName: kourier.knative.dev/gateway-controller
---
# The public ports, on the address that Knative's hosts have. The routes that a listener admits can add
# paths to each other's hosts, so it admits only the namespaces that the operator has labelled.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: kourier
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
spec:
  gatewayClassName: kourier
  # A ListenerSet can take a host from the routes of the listeners below, so that needs a label of its own.
  allowedListeners:
    namespaces:
      from: Selector
      selector:
        matchLabels:
          kourier.knative.dev/listeners: "true"
  listeners:
  - name: http
    protocol: HTTP
    port: 80
    allowedRoutes:
      namespaces:
        from: Selector
        selector:
          matchLabels:
            kourier.knative.dev/routes: "true"
  # With no tls of its own, it has the default certificate of config-kourier.
  - name: https
    protocol: HTTPS
    port: 443
    allowedRoutes:
      namespaces:
        from: Selector
        selector:
          matchLabels:
            kourier.knative.dev/routes: "true"
