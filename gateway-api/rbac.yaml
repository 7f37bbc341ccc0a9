# What the controller needs besides its usual role while enable-gateway-api is on. See docs/gateway-api.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: net-kourier-gateway-api
  labels:
    networking.knative.dev/ingress-provider: kourier
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, referencegrants]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses/status, gateways/status, listenersets/status, httproutes/status, grpcroutes/status]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: net-kourier-gateway-api
  labels:
    networking.knative.dev/ingress-provider: kourier
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: net-kourier-gateway-api
subjects:
- kind: ServiceAccount
  name: net-kourier
  namespace: knative-serving
---
# Each Gateway but the shared one gets a Service, which must be beside the pods that it selects.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: net-kourier-gateway-services
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
rules:
- apiGroups: [""]
  resources: [services]
  verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: net-kourier-gateway-services
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: net-kourier-gateway-services
subjects:
- kind: ServiceAccount
  name: net-kourier
  namespace: knative-serving
