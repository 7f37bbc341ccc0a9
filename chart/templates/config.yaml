{{- $configMap := include "kourier.read" (list . "config/200-config.yaml") | fromJsonArray | first }}
{{- $known := fromYaml $configMap.data._example }}
{{- $_ := set $known "extauthz-pack-as-byte" "" }}
{{- /* A Service with an IPv6 address is of no use unless the gateways listen on one. */}}
{{- range list .Values.gateway.service (.Values.gateway.internalService | default dict) }}
  {{- if or (hasSuffix "DualStack" (.ipFamilyPolicy | default "")) (has "IPv6" (.ipFamilies | default list)) }}
    {{- $_ := set $configMap.data "listen-ip-addresses" "0.0.0.0, ::" }}
  {{- end }}
{{- end }}
{{- if .Values.gatewayAPI.enabled }}{{ $_ := set $configMap.data "enable-gateway-api" "true" }}{{ end }}
{{- if .Values.ingress.enabled }}{{ $_ := set $configMap.data "enable-ingress" "true" }}{{ end }}
{{- range $key, $value := .Values.config }}
  {{- if not (hasKey $known $key) }}
    {{- fail (printf "config.%s is not a key of config-kourier; docs/configuration.md lists them" $key) }}
  {{- end }}
  {{- if kindIs "slice" $value }}
    {{- /* A list of entries is YAML, and any other has commas. */}}
    {{- $_ := set $configMap.data $key (kindIs "map" (first $value) | ternary (toYaml $value) (join ", " $value)) }}
  {{- else if not (kindIs "invalid" $value) }}
    {{- $_ := set $configMap.data $key (include "kourier.text" $value) }}
  {{- end }}
{{- end }}
{{- include "kourier.print" (list . (list $configMap)) }}
