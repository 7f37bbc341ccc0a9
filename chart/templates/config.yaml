{{- $configMap := include "kourier.read" (list . "config/200-config.yaml") | fromJsonArray | first }}
{{- $known := fromYaml $configMap.data._example }}
{{- range $key, $value := .Values.config }}
  {{- if not (hasKey $known $key) }}
    {{- fail (printf "config.%s is not a key of config-kourier; docs/configuration.md lists them" $key) }}
  {{- end }}
  {{- $_ := set $configMap.data $key (include "kourier.text" $value) }}
{{- end }}
{{- include "kourier.print" (list $configMap) }}
