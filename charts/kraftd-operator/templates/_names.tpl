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
