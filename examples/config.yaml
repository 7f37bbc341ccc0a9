apiVersion: v1
kind: ConfigMap
metadata:
  name: config-kourier
data:
  retry-on-upstream-transient-failures: "false"
  enable-service-access-logging: "false"
