{{- $namespace := include "kourier.controllerNamespace" . }}
{{- $labels := merge (dict "networking.knative.dev/ingress-provider" "kourier") (.Values.monitoring.labels | default dict) (.Values.commonLabels | default dict) }}
{{- if .Values.monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: net-kourier-controller
  namespace: {{ quote $namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      app: net-kourier-controller
  podMetricsEndpoints:
  - {port: metrics, path: /metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: 3scale-kourier-gateway
  namespace: {{ quote .Values.gateway.namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      app: 3scale-kourier-gateway
  podMetricsEndpoints:
  - {port: metrics, path: /stats/prometheus}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kourier
  namespace: {{ quote $namespace }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kourier-dashboard
  namespace: {{ quote $namespace }}
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  kourier.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
