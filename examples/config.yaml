apiVersion: v1
kind: ConfigMap
metadata:
  name: config-kourier
data:
  retry-on-upstream-transient-failures: "false"
  service-access-log-errors-only: "true"
  enable-gateway-api: "true"
  enable-ingress: "true"
  # The demo's authorizer, which works like oauth2-proxy. The first default makes it a choice.
  extauthz-host: 127.0.0.1:8012
  extauthz-protocol: http
  extauthz-path-prefix: /authorize
  extauthz-request-headers: Cookie
  extauthz-upstream-headers: X-User
  jwt-issuers: |
    - name: demo
      issuer: https://issuer.example.com
      jwks-uri: http://127.0.0.1:8012/issuer/keys
  policy-defaults: |
    - set: {extauthz: disabled}
    - selector: serving.kserve.io/inferenceservice
      set: {jwt-issuer: demo, jwt-audiences: models}
