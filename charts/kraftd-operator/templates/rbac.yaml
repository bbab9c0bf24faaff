{{- /* A role and its binding: in `namespace`, or cluster-wide without one. */}}
{{- define "kraftd.grant" }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ include "kraftd.globalName" $.root }}-{{ $.purpose }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "kraftd.labels" $.root | nindent 4 }}
{{- if $suffix }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "kraftd.globalName" $.root }}-{{ $.purpose }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kraftd.name" $.root }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- else }}
rules: {{- include (print "kraftd.rules." $.purpose) $.root | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Whoever has turned readNodes off wants no rights across the cluster. */}}
{{- define "kraftd.readsNamespaces" -}}
{{- if kindIs "bool" .Values.readNamespaces | ternary .Values.readNamespaces .Values.readNodes }}true{{ end }}
{{- end }}

{{- /* Changing an object's owner, as after a restore, takes the right to delete it. */}}
{{- define "kraftd.rules.clusters" -}}
- {apiGroups: [kraftd.io], resources: [kafkaclusters], verbs: [get, list, watch]}
- {apiGroups: [kraftd.io], resources: [kafkaclusters/status], verbs: [update]}
- {apiGroups: [kraftd.io], resources: [kafkatopics, kafkausers], verbs: [list, watch, patch]}
- {apiGroups: [kraftd.io], resources: [kafkatopics/status, kafkausers/status], verbs: [patch]}
- {apiGroups: [kraftd.io], resources: [kafkapreviews], verbs: [get, list, watch, delete]}
- {apiGroups: [kraftd.io], resources: [kafkapreviews/status], verbs: [patch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [persistentvolumeclaims, services, configmaps], verbs: [list, create, patch, delete]}
- {apiGroups: [""], resources: [limitranges], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, create, patch, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, create, patch, delete]}
- {apiGroups: [gateway.networking.k8s.io], resources: [tlsroutes], verbs: [list, create, patch, delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- end }}

{{- define "kraftd.rules.election" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "kraftd.name" . }}], verbs: [get, update]}
{{- end }}

{{- define "kraftd.rules.tenants" -}}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{- end }}

{{- define "kraftd.rules.racks" -}}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "kraftd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kraftd.labels" . | nindent 4 }}
{{- include "kraftd.grant" (dict "root" . "purpose" "election" "namespace" .Release.Namespace) }}
{{- range .Values.namespaces }}
{{- include "kraftd.grant" (dict "root" $ "purpose" "clusters" "namespace" .) }}
{{- else }}
{{- include "kraftd.grant" (dict "root" . "purpose" "clusters") }}
{{- end }}
{{- if .Values.readNodes }}
{{- include "kraftd.grant" (dict "root" . "purpose" "racks") }}
{{- end }}
{{- if include "kraftd.readsNamespaces" . }}
{{- include "kraftd.grant" (dict "root" . "purpose" "tenants") }}
{{- end }}
