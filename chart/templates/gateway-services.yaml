{{- $objects := include "kourier.read" (list . "config/300-gateway-services.yaml") | fromJsonArray }}
{{- $public := first $objects }}
{{- $values := .Values.gateway.service }}
{{- if ne $values.type "LoadBalancer" }}
  {{- $_ := unset $public.spec "externalTrafficPolicy" }}
  {{- range $field, $value := pick $values "loadBalancerIP" "loadBalancerClass" "loadBalancerSourceRanges" "healthCheckNodePort" }}
    {{- if $value }}{{ fail (printf "gateway.service.%s needs the type LoadBalancer" $field) }}{{ end }}
  {{- end }}
{{- else if not $values.allocateLoadBalancerNodePorts }}
  {{- $_ := set $public.spec "allocateLoadBalancerNodePorts" false }}
{{- end }}
{{- if and $values.externalTrafficPolicy (eq $values.type "ClusterIP") (not $values.externalIPs) }}
  {{- fail "gateway.service.externalTrafficPolicy needs the type LoadBalancer or NodePort, or externalIPs" }}
{{- end }}
{{- if and $values.healthCheckNodePort (eq ($values.externalTrafficPolicy | default "") "Cluster") }}
  {{- fail "gateway.service.healthCheckNodePort needs the externalTrafficPolicy Local" }}
{{- end }}
{{- range $public.spec.ports }}
  {{- $name := trimSuffix "2" .name }}
  {{- $nodePort := get ($values.nodePorts | default dict) $name }}
  {{- if and $nodePort (eq $values.type "ClusterIP") }}
    {{- fail (printf "gateway.service.nodePorts.%s needs the type LoadBalancer or NodePort" $name) }}
  {{- else if $nodePort }}
    {{- $_ := set . "nodePort" (int $nodePort) }}
  {{- end }}
{{- end }}

{{- range $i, $values := list $values (.Values.gateway.internalService | default dict) }}
  {{- $service := index $objects $i }}
  {{- include "kourier.addMetadata" (list $service.metadata $values.labels $values.annotations) }}
  {{- include "kourier.setFields" (list $service.spec (omit $values "labels" "annotations" "nodePorts" "allocateLoadBalancerNodePorts")) }}
{{- end }}
{{- include "kourier.print" (list . $objects) }}
