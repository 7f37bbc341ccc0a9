{{/* Takes the root and an object. Applies the overlay's patch for that object as kustomize would, if mutual TLS is on. */}}
{{- define "kourier.addMutualTLS" -}}
{{- $root := first . }}
{{- $object := last . }}
{{- range include "kourier.read" (list $root "mutual-tls/mounts.yaml") | fromJsonArray }}
  {{- if and $root.Values.mutualTLS.enabled (eq .metadata.name $object.metadata.name) }}
    {{- if eq .kind "ConfigMap" }}
      {{- $socket := ($root.Files.Get "mutual-tls/transport-socket.yaml" | fromYaml).data.text }}
      {{- $_ := set .data "envoy-bootstrap.yaml" (print (get $object.data "envoy-bootstrap.yaml") "\n" $socket) }}
      {{- $_ := mergeOverwrite $object.data .data }}
    {{- else }}
      {{- $pod := $object.spec.template.spec }}
      {{- $patch := .spec.template.spec }}
      {{- include "kourier.patch" (list $pod (omit $patch "containers")) }}
      {{- include "kourier.patch" (list (first $pod.containers) (omit (first $patch.containers) "name")) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes two maps. Puts the second's lists before the first's, and merges its maps into the first's. */}}
{{- define "kourier.patch" -}}
{{- $target := first . }}
{{- range $field, $value := last . }}
  {{- if kindIs "slice" $value }}
    {{- $_ := set $target $field (concat $value (get $target $field | default list)) }}
  {{- else }}
    {{- $_ := mergeOverwrite (get $target $field) $value }}
  {{- end }}
{{- end }}
{{- end }}
