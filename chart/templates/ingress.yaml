{{- if .Values.ingress.enabled }}
{{- $suffix := include "kourier.suffix" . }}
{{- $objects := concat (include "kourier.read" (list . "ingress/rbac.yaml") | fromJsonArray) (include "kourier.read" (list . "ingress/class.yaml") | fromJsonArray) }}
{{- range $objects }}
  {{- if not .metadata.namespace }}{{ $_ := set .metadata "name" (print .metadata.name $suffix) }}{{ end }}
  {{- if eq .kind "ClusterRoleBinding" }}{{ $_ := set .roleRef "name" (print .roleRef.name $suffix) }}{{ end }}
  {{- if and (eq .kind "IngressClass") (ne $.Values.ingressClass (include "kourier.defaultClass" $)) }}
    {{- $_ := set .spec "controller" (print .spec.controller "/" $.Values.ingressClass) }}
  {{- end }}
  {{- if and (eq .kind "IngressClass") $.Values.ingress.default }}
    {{- include "kourier.addMetadata" (list .metadata nil (dict "ingressclass.kubernetes.io/is-default-class" "true")) }}
  {{- end }}
{{- end }}
{{- include "kourier.print" (list . $objects) }}
{{- end }}
