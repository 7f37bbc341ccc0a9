{{- $configMap := include "kourier.read" (list . "config/200-config.yaml") | fromJsonArray | first }}
{{- $known := fromYaml $configMap.data._example }}
{{- $_ := set $known "extauthz-pack-as-byte" "" }}
{{- range $key, $value := .Values.config }}
  {{- if not (hasKey $known $key) }}
    {{- fail (printf "config.%s is not a key of config-kourier; docs/configuration.md lists them" $key) }}
  {{- end }}
  {{- if kindIs "slice" $value }}
    {{- /* A list of entries is YAML, and any other has commas. */}}
    {{- $_ := set $configMap.data $key (kindIs "map" (first $value) | ternary (toYaml $value) (join ", " $value)) }}
  {{- else if not (kindIs "invalid" $value) }}
    {{- $_ := set $configMap.data $key (include "kourier.text" $value) }}
  {{- end }}
{{- end }}
{{- include "kourier.print" (list $configMap) }}
