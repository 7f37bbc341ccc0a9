{{- $_ := required "controller.image is empty: set it, or install the chart that make dist packages" .Values.controller.image }}
{{- range $variable, $value := dict "KOURIER_INGRESS_CLASS" "ingressClass" "KOURIER_GATEWAY_NAMESPACE" "gateway.namespace" }}
  {{- if hasKey ($.Values.controller.env | default dict) $variable }}
    {{- fail (printf "set %s in place of controller.env.%s" $value $variable) }}
  {{- end }}
{{- end }}
{{- $objects := include "kourier.read" (list . "config/300-controller.yaml") | fromJsonArray }}
{{- $deployment := first $objects }}
{{- $_ := set $deployment.spec "replicas" .Values.controller.replicas }}
{{- include "kourier.addMutualTLS" (list . $deployment) }}
{{- include "kourier.configurePods" (list . $deployment .Values.controller) }}
{{- if ne .Values.ingressClass (include "kourier.defaultClass" .) }}
  {{- include "kourier.setVariable" (list (first $deployment.spec.template.spec.containers) "KOURIER_INGRESS_CLASS" .Values.ingressClass) }}
{{- end }}
{{- include "kourier.refuseSharedClass" . }}
{{- include "kourier.print" (list . $objects) }}
{{- include "kourier.budget" (list . "config/300-controller-budget.yaml" .Values.controller) }}
{{- if .Values.controller.networkPolicy }}
{{- include "kourier.read" (list . "config/300-network-policy.yaml") | fromJsonArray | list . | include "kourier.print" }}
{{- end }}
