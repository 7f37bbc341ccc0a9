{{- if .Values.gatewayAPI.enabled }}
{{- $suffix := include "kourier.suffix" . }}
{{- $objects := concat (include "kourier.read" (list . "gateway-api/rbac.yaml") | fromJsonArray) (include "kourier.read" (list . "gateway-api/shared.yaml") | fromJsonArray) }}
{{- range $objects }}
  {{- if not .metadata.namespace }}{{ $_ := set .metadata "name" (print .metadata.name $suffix) }}{{ end }}
  {{- if eq .kind "ClusterRoleBinding" }}{{ $_ := set .roleRef "name" (print .roleRef.name $suffix) }}{{ end }}
  {{- if and (eq .kind "GatewayClass") (ne $.Values.ingressClass (include "kourier.defaultClass" $)) }}
    {{- $_ := set .spec "controllerName" (print .spec.controllerName "/" $.Values.ingressClass) }}
  {{- end }}
  {{- if eq .kind "Gateway" }}
    {{- include "kourier.addMetadata" (list .metadata nil $.Values.gatewayAPI.annotations) }}
    {{- include "kourier.setFields" (list .spec (dict "gatewayClassName" (print .spec.gatewayClassName $suffix) "listeners" $.Values.gatewayAPI.listeners)) }}
  {{- end }}
{{- end }}
{{- include "kourier.print" (list . $objects) }}
{{- end }}
