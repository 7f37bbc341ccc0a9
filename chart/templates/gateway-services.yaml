{{- $objects := include "kourier.read" (list . "config/300-gateway-services.yaml") | fromJsonArray }}
{{- $public := first $objects }}
{{- $values := .Values.gateway.service }}
{{- $_ := set $public.spec "type" $values.type }}
{{- if ne $values.type "LoadBalancer" }}{{ $_ := unset $public.spec "externalTrafficPolicy" }}{{ end }}
{{- with $values.annotations }}{{ $_ := set $public.metadata "annotations" . }}{{ end }}
{{- with $values.externalTrafficPolicy }}
  {{- if eq $values.type "ClusterIP" }}
    {{- fail "gateway.service.externalTrafficPolicy needs the type LoadBalancer or NodePort" }}
  {{- end }}
  {{- $_ := set $public.spec "externalTrafficPolicy" . }}
{{- end }}
{{- include "kourier.print" $objects }}
