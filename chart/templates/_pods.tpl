{{/* Takes the root, a Deployment, and .Values.controller or .Values.gateway. Sets the values that the two have in common. */}}
{{- define "kourier.configurePods" -}}
{{- $root := index . 0 }}
{{- $template := (index . 1).spec.template }}
{{- $values := index . 2 }}
{{- $container := first $template.spec.containers }}
{{- $_ := set $container "image" $values.image }}
{{- $_ := set $container "resources" $values.resources }}
{{- range $name, $value := $values.env }}
  {{- include "kourier.setVariable" (list $container $name (include "kourier.text" $value)) }}
{{- end }}
{{- range $name, $value := $values.podAnnotations }}
  {{- $_ := set $template.metadata.annotations $name $value }}
{{- end }}
{{- range $field, $value := pick $values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
  {{- if $value }}{{ $_ := set $template.spec $field $value }}{{ end }}
{{- end }}
{{- with $root.Values.imagePullSecrets }}{{ $_ := set $template.spec "imagePullSecrets" . }}{{ end }}
{{- end }}

{{/* Takes a container, a name and a value. */}}
{{- define "kourier.setVariable" -}}
{{- $container := index . 0 }}
{{- $name := index . 1 }}
{{- $others := list }}
{{- range $container.env }}
  {{- if ne .name $name }}{{ $others = append $others . }}{{ end }}
{{- end }}
{{- $_ := set $container "env" (append $others (dict "name" $name "value" (index . 2))) }}
{{- end }}
