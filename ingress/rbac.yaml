# What the controller needs besides its usual role while enable-ingress is on. See docs/ingress.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: net-kourier-ingress
  labels:
    networking.knative.dev/ingress-provider: kourier
rules:
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses, ingresses]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: net-kourier-ingress
  labels:
    networking.knative.dev/ingress-provider: kourier
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: net-kourier-ingress
subjects:
- kind: ServiceAccount
  name: net-kourier
  namespace: knative-serving
---
# Each host has a Lease, which records the namespace that had it first.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: net-kourier-ingress-hosts
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: net-kourier-ingress-hosts
  namespace: kourier-system
  labels:
    networking.knative.dev/ingress-provider: kourier
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: net-kourier-ingress-hosts
subjects:
- kind: ServiceAccount
  name: net-kourier
  namespace: knative-serving
