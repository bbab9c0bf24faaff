{{- define "kraftd.name" -}}
{{ .Release.Name | trimSuffix "-operator" }}-operator
{{- end }}

{{/* Cluster-wide objects carry the namespace too, so that releases of one name do not collide. */}}
{{- define "kraftd.globalName" -}}
{{ .Release.Namespace }}-{{ include "kraftd.name" . }}
{{- end }}

{{- define "kraftd.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{- define "kraftd.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kraftd.labels" -}}
{{ include "kraftd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not empty if the release has cluster-wide objects. Whoever installs any other may have rights in namespaces alone. */}}
{{- define "kraftd.isClusterWide" -}}
{{ if or .Values.installCRDs .Values.readNodes (not .Values.namespaces) }}true{{ end }}
{{- end }}

{{/* Selects a list of namespaces by their names. */}}
{{- define "kraftd.namespaceSelector" -}}
{"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": {{ toJson . }}}]}
{{- end }}

{{/* Who may read the metrics, if anyone: a NetworkPolicy's peer, in JSON. */}}
{{- define "kraftd.metricsPeer" -}}
{{- if (.Values.networkPolicy).metricsNamespaces -}}
{"namespaceSelector": {{ include "kraftd.namespaceSelector" .Values.networkPolicy.metricsNamespaces }}}
{{- else if .Values.monitoring.podMonitor -}}
{"namespaceSelector": {}, "podSelector": {"matchExpressions": [{"key": "app.kubernetes.io/name", "operator": "In", "values": ["prometheus", "prometheus-agent"]}]}}
{{- end }}
{{- end }}

{{/* The pod templates of a KafkaCluster's spec, as a list in CEL. */}}
{{- define "kraftd.templatesOf" -}}
([{{ . }}] + (has({{ . }}.controllers) ? [{{ . }}.controllers] : []) + (has({{ . }}.pools) ? {{ . }}.pools : []))
.filter(it, has(it.podTemplate)).map(it, it.podTemplate)
{{- end }}
