{{/* Takes the root, a Deployment, and .Values.controller or .Values.gateway. Sets the values that the two have in common. */}}
{{- define "kourier.configurePods" -}}
{{- $root := index . 0 }}
{{- $deployment := index . 1 }}
{{- $template := $deployment.spec.template }}
{{- $values := index . 2 }}
{{- $container := first $template.spec.containers }}
{{- include "kourier.addMetadata" (list $deployment.metadata $values.labels $values.annotations) }}
{{- include "kourier.addMetadata" (list $template.metadata $values.podLabels $values.podAnnotations) }}
{{- include "kourier.addMetadata" (list $template.metadata $root.Values.commonLabels nil) }}
{{- include "kourier.setFields" (list $container (pick $values "image" "imagePullPolicy" "resources")) }}
{{- range $name, $value := $values.env }}
  {{- include "kourier.setVariable" (list $container $name (include "kourier.text" $value)) }}
{{- end }}
{{- /* A field is replaced even by false, and left out if it is null, as OpenShift needs of runAsUser. */}}
{{- range $field, $value := $values.securityContext }}
  {{- $_ := set $container.securityContext $field $value }}
  {{- if kindIs "invalid" $value }}{{ $_ := unset $container.securityContext $field }}{{ end }}
{{- end }}
{{- include "kourier.setFields" (list $template.spec (pick $values
  "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "dnsConfig" "terminationGracePeriodSeconds")) }}
{{- include "kourier.setFields" (list $template.spec (dict "imagePullSecrets" $root.Values.imagePullSecrets "securityContext" $values.podSecurityContext)) }}
{{- with $values.extraVolumeMounts }}{{ $_ := set $container "volumeMounts" (concat ($container.volumeMounts | default list) .) }}{{ end }}
{{- with $values.extraVolumes }}{{ $_ := set $template.spec "volumes" (concat ($template.spec.volumes | default list) .) }}{{ end }}
{{- with $values.extraContainers }}{{ $_ := set $template.spec "containers" (concat $template.spec.containers .) }}{{ end }}
{{- end }}

{{/* Takes the root, the name of a file with a PodDisruptionBudget, and .Values.controller or .Values.gateway. */}}
{{- define "kourier.budget" -}}
{{- $objects := include "kourier.read" (list (index . 0) (index . 1)) | fromJsonArray }}
{{- $_ := set (first $objects).spec "maxUnavailable" (index . 2).maxUnavailable }}
{{- include "kourier.print" (list (index . 0) $objects) }}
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
