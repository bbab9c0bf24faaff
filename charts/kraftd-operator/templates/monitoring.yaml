{{- define "kraftd.monitoringMetadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "kraftd.labels" . | nindent 2 }}
  {{- range $key, $value := .Values.monitoring.labels }}
  {{ quote $key }}: {{ quote $value }}
  {{- end }}
{{- end }}

{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "kraftd.name" . }}
  {{- include "kraftd.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "kraftd.selector" . | nindent 6 }}
  podMetricsEndpoints:
    # A condition's namespace is its cluster's, not the operator's.
    - {port: http, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "kraftd.name" . }}-nodes
  {{- include "kraftd.monitoringMetadata" . | nindent 2 }}
spec:
  namespaceSelector: {{ with .Values.namespaces }}{matchNames: {{ toJson . }}}{{ else }}{any: true}{{ end }}
  selector:
    matchLabels: {app.kubernetes.io/name: kraftd, app.kubernetes.io/managed-by: kraftd-operator}
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_kraftd_io_cluster], targetLabel: kafka_cluster}
{{- end }}

{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "kraftd.name" . }}
  {{- include "kraftd.monitoringMetadata" . | nindent 2 }}
spec:
  {{- $link := printf "runbook_url: %s/" (trimSuffix "/" .Values.monitoring.manualUrl) }}
  {{- .Files.Get "monitoring/rules.yaml" | replace "runbook_url: docs/" $link | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "kraftd.name" . }}-dashboard
  {{- include "kraftd.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  kraftd.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
