{{/*
The chart has no copy of the manifests. Its folders config, monitoring and mutual-tls are links to the repository's,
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

{{/* Takes a list of objects. */}}
{{- define "kourier.print" -}}
{{- range . }}
---
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes a scalar. Helm's own toString would write 1048576 as 1.048576e+06. */}}
{{- define "kourier.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}
