{{- $range := pick .Values.gateway "minReplicas" "maxReplicas" }}
{{- if gt (int $range.minReplicas) (int $range.maxReplicas) }}
  {{- fail (printf "gateway.minReplicas is %v, which is more than gateway.maxReplicas, %v" $range.minReplicas $range.maxReplicas) }}
{{- end }}
{{- $objects := include "kourier.read" (list . "config/300-gateway-autoscaler.yaml") | fromJsonArray }}
{{- $_ := mergeOverwrite (first $objects).spec $range }}
{{- $_ := set (first (first $objects).spec.metrics).resource.target "averageUtilization" .Values.gateway.targetCPUUtilization }}
{{- include "kourier.print" (list . $objects) }}
