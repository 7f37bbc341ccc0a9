{{- $bootstrap := include "kourier.bootstrap" . | fromJson }}
{{- $deployment := include "kourier.read" (list . "config/300-gateway.yaml") | fromJsonArray | first }}
{{- include "kourier.addMutualTLS" (list . $deployment) }}
{{- include "kourier.configurePods" (list . $deployment .Values.gateway) }}
{{- $_ := set $deployment.spec.template.metadata.annotations "checksum/bootstrap" (toJson $bootstrap.data | sha256sum) }}

{{- $cpu := .Values.gateway.resources.limits.cpu | default .Values.gateway.resources.requests.cpu | toString }}
{{- $workers := divf (trimSuffix "m" $cpu) (hasSuffix "m" $cpu | ternary 1000 1) | ceil | int | max 1 }}
{{- $container := first $deployment.spec.template.spec.containers }}
{{- $flags := dict "--concurrency" (toString $workers) "--log-level" .Values.gateway.logLevel }}
{{- $args := list }}
{{- range $container.args }}
  {{- $args = append $args (get $flags (last $args | toString) | default .) }}
{{- end }}
{{- $_ := set $container "args" $args }}

{{- include "kourier.print" (list . (list $bootstrap $deployment)) }}
{{- include "kourier.budget" (list . "config/300-gateway-budget.yaml" .Values.gateway) }}
