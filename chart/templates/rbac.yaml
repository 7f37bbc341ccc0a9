{{- $objects := include "kourier.read" (list . "config/200-rbac.yaml") | fromJsonArray }}
{{- $suffix := include "kourier.suffix" . }}
{{- range $objects }}
  {{- if hasPrefix "Cluster" .kind }}{{ $_ := set .metadata "name" (print .metadata.name $suffix) }}{{ end }}
  {{- if eq .kind "ServiceAccount" }}{{ include "kourier.addMetadata" (list .metadata nil $.Values.controller.serviceAccountAnnotations) }}{{ end }}
  {{- with .roleRef }}{{ $_ := set . "name" (print .name $suffix) }}{{ end }}
{{- end }}
{{- include "kourier.print" (list . $objects) }}
