apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kourier-xds-root
  namespace: cert-manager
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kourier-xds-ca
  namespace: cert-manager
spec:
  isCA: true
  commonName: Kourier xDS CA
  secretName: kourier-xds-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: kourier-xds-root}
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: kourier-xds
spec:
  ca: {secretName: kourier-xds-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kourier-xds-server
  namespace: knative-serving
spec:
  secretName: kourier-xds-server
  dnsNames: [net-kourier-controller]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {kind: ClusterIssuer, name: kourier-xds}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kourier-xds-client
  namespace: kourier-system
spec:
  secretName: kourier-xds-client
  dnsNames: [3scale-kourier-gateway]
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {kind: ClusterIssuer, name: kourier-xds}
---
# A ClusterIssuer signs for any namespace, and whoever has its signature can read every key.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kourier-xds-issuer
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [cert-manager.io], apiVersions: ["*"], resources: [certificaterequests], operations: [CREATE]}
  validations:
  - expression: "object.spec.issuerRef.name != 'kourier-xds' || request.namespace in ['knative-serving', 'kourier-system']"
    message: The issuer kourier-xds is for Kourier alone.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kourier-xds-issuer
spec:
  policyName: kourier-xds-issuer
  validationActions: [Deny]
