{{/* Returns the gateways' ConfigMap, as JSON. */}}
{{- define "kourier.bootstrap" -}}
{{- $configMap := include "kourier.read" (list . "config/200-bootstrap.yaml") | fromJsonArray | first }}
{{- $text := get $configMap.data "envoy-bootstrap.yaml" }}
{{- $text = regexReplaceAll `(max_active_downstream_connections:) \d+` $text (printf "${1} %d" (int64 .Values.gateway.maxConnections)) }}
{{- if eq .Values.gateway.statsAddress "::" }}
  {{- $text = replace "{address: 0.0.0.0, port_value: 9000}" `{address: "::", port_value: 9000, ipv4_compat: true}` $text }}
{{- end }}
{{- $_ := set $configMap.data "envoy-bootstrap.yaml" $text }}
{{- include "kourier.addMutualTLS" (list . $configMap) }}
{{- toJson $configMap }}
{{- end }}
