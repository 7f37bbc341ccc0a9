# Kourier with mutual TLS on xDS, and certificates from cert-manager. See docs/security.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../config
- certificates.yaml
- transport-socket.yaml
patches:
- path: mounts.yaml
replacements:
# An index past the end appends, and xds_cluster is the last thing in the bootstrap.
- source: {kind: ConfigMap, name: transport-socket, fieldPath: data.text}
  targets:
  - select: {kind: ConfigMap, name: kourier-bootstrap}
    fieldPaths: ["data.[envoy-bootstrap.yaml]"]
    options: {delimiter: "\n", index: 100000}
