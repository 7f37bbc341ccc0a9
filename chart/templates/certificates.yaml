{{- if and .Values.mutualTLS.enabled .Values.mutualTLS.certManager.enabled }}
{{- $text := include "kourier.read" (list . "mutual-tls/certificates.yaml") }}
{{- $text = replace `"namespace":"cert-manager"` (printf `"namespace":%q` .Values.mutualTLS.certManager.namespace) $text }}
{{- /* Each installation has a CA of its own, so that its gateways cannot read another's keys. */}}
{{- $text = regexReplaceAll `(kourier-xds(?:-root|-ca|-issuer)?)(["' ])` $text (printf "${1}%s${2}" (include "kourier.suffix" .)) }}
{{- fromJsonArray $text | list . | include "kourier.print" }}
{{- end }}
