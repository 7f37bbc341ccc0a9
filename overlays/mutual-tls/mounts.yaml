# Secrets that Envoy finds through files are read again when they are renewed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kourier-bootstrap
  namespace: kourier-system
data:
  xds-identity.yaml: |
    resources:
    - "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret
      name: xds-identity
      tls_certificate:
        certificate_chain: {filename: /etc/xds-client/tls.crt}
        private_key: {filename: /etc/xds-client/tls.key}
  xds-trust.yaml: |
    resources:
    - "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret
      name: xds-trust
      validation_context:
        trusted_ca: {filename: /etc/xds-client/ca.crt}
        match_typed_subject_alt_names:
        - {san_type: DNS, matcher: {exact: net-kourier-controller}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: 3scale-kourier-gateway
  namespace: kourier-system
spec:
  template:
    spec:
      containers:
      - name: kourier-gateway
        volumeMounts:
        - {name: xds-tls, mountPath: /etc/xds-client, readOnly: true}
      volumes:
      - name: xds-tls
        secret: {secretName: kourier-xds-client}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: net-kourier-controller
  namespace: knative-serving
spec:
  template:
    spec:
      containers:
      - name: controller
        env:
        - {name: KOURIER_XDS_TLS_DIR, value: /etc/xds-server}
        # A kubelet's gRPC probe cannot use TLS.
        readinessProbe:
          grpc: {port: 18001}
        livenessProbe:
          grpc: {port: 18001}
        volumeMounts:
        - {name: xds-tls, mountPath: /etc/xds-server, readOnly: true}
      volumes:
      - name: xds-tls
        secret: {secretName: kourier-xds-server}
