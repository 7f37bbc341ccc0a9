{{- $name := .Values.gateway.namespace }}
{{- $stored := lookup "v1" "Namespace" "" $name }}
{{- $owner := dig "metadata" "annotations" dict $stored }}
{{- $ours := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- $shared := has $name (list .Release.Namespace (include "kourier.controllerNamespace" .)) }}
{{- if and .Values.gateway.createNamespace (not $shared) (or $ours (not $stored)) }}
{{- $objects := include "kourier.read" (list . "config/100-namespace.yaml") | fromJsonArray }}
{{- /* Otherwise turning createNamespace off would delete it, with the running gateways. */}}
{{- $_ := set (first $objects).metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- include "kourier.print" (list . $objects) }}
{{- end }}
