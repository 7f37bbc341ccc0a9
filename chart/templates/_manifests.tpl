{{/*
The chart has no copy of the manifests. Its folders config, gateway-api, ingress, monitoring and mutual-tls are links to the repository's,
and each template reads objects from them, sets the values in them, and prints them.
*/}}

{{- define "kourier.controllerNamespace" -}}
{{ .Values.controller.namespace | default .Release.Namespace }}
{{- end }}

{{/* What tells the cluster-wide objects of a second installation from those of the first. */}}
{{- define "kourier.suffix" -}}
{{- $namespace := include "kourier.controllerNamespace" . }}
{{- if ne $namespace "knative-serving" }}-{{ $namespace }}{{ end }}
{{- end }}

{{/* Takes the root and a file's name. Returns the file's objects, in this installation's namespaces, as a JSON array. */}}
{{- define "kourier.read" -}}
{{- $root := first . }}
{{- $objects := list }}
{{- range $root.Files.Get (last .) | required (print "the chart lacks " (last .)) | splitList "\n---\n" }}
  {{- $objects = append $objects (print . "\n" | fromYaml) }}
{{- end }}
{{- /* By way of a marker, because a new name may contain an old one. */}}
{{- toJson $objects
  | replace "kourier-system" "<gateways>"
  | replace "knative-serving" (include "kourier.controllerNamespace" $root)
  | replace "<gateways>" $root.Values.gateway.namespace }}
{{- end }}

{{/* Takes the root and a list of objects. */}}
{{- define "kourier.print" -}}
{{- $root := first . }}
{{- range last . }}
{{- include "kourier.addMetadata" (list .metadata $root.Values.commonLabels nil) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes an object's metadata, labels and annotations. Services and policies select by the labels that it has, so those stay. */}}
{{- define "kourier.addMetadata" -}}
{{- $metadata := index . 0 }}
{{- range $name, $value := index . 1 }}
  {{- if and (eq $name "app") $metadata.labels (hasKey $metadata.labels "app") }}
    {{- fail "the label app cannot be set: the Services and the NetworkPolicy select pods by it" }}
  {{- end }}
  {{- $_ := set $metadata "labels" (merge ($metadata.labels | default dict) (dict $name $value)) }}
{{- end }}
{{- range $name, $value := index . 2 }}
  {{- $_ := set $metadata "annotations" (set ($metadata.annotations | default dict) $name $value) }}
{{- end }}
{{- end }}

{{/* Takes two maps. Sets the second's fields in the first, unless they are empty. */}}
{{- define "kourier.setFields" -}}
{{- $target := first . }}
{{- range $field, $value := last . }}
  {{- if $value }}{{ $_ := set $target $field $value }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes a scalar. Helm's own toString would write 1048576 as 1.048576e+06. */}}
{{- define "kourier.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}
