{{- define "kourier.defaultClass" -}}
kourier.ingress.networking.knative.dev
{{- end }}

{{/* Controllers in two namespaces have two leases, so with one class each would overwrite the other's statuses. */}}
{{- define "kourier.refuseSharedClass" -}}
{{- /* The bindings lead to the other controllers. Listing Deployments would fetch one for every revision. */}}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "").items }}
  {{- range .subjects }}
    {{- if and (eq .name "net-kourier") .namespace (ne .namespace (include "kourier.controllerNamespace" $)) }}
      {{- if eq (include "kourier.classServedIn" .namespace) $.Values.ingressClass }}
        {{- fail (printf "the controller in %s already serves the class %s: set ingressClass to another" .namespace $.Values.ingressClass) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a namespace. Returns nothing if it has no controller. */}}
{{- define "kourier.classServedIn" -}}
{{- with lookup "apps/v1" "Deployment" . "net-kourier-controller" }}
  {{- $class := "" }}
  {{- range (first .spec.template.spec.containers).env }}
    {{- if eq .name "KOURIER_INGRESS_CLASS" }}{{ $class = .value }}{{ end }}
  {{- end }}
  {{- $class | default (include "kourier.defaultClass" .) }}
{{- end }}
{{- end }}
