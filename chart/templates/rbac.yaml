{{- $objects := include "kourier.read" (list . "config/200-rbac.yaml") | fromJsonArray }}
{{- $suffix := include "kourier.suffix" . }}
{{- range $objects }}
  {{- if hasPrefix "Cluster" .kind }}{{ $_ := set .metadata "name" (print .metadata.name $suffix) }}{{ end }}
  {{- with .roleRef }}{{ $_ := set . "name" (print .name $suffix) }}{{ end }}
{{- end }}
{{- include "kourier.print" $objects }}
