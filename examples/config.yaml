apiVersion: v1
kind: ConfigMap
metadata:
  name: config-kourier
data:
  retry-on-upstream-transient-failures: "false"
  enable-service-access-logging: "false"
  jwt-issuers: |
    - name: demo
      issuer: https://issuer.example.com
      jwks-uri: http://127.0.0.1:8012/issuer/keys
  policy-defaults: |
    - selector: serving.kserve.io/inferenceservice
      set: {jwt-issuer: demo, jwt-audiences: models}
