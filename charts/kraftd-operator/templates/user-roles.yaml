{{- /* Kubernetes' edit role can create pods and read Secrets, so a KafkaCluster or a KafkaUser gives it no new power. */}}
{{- if and (ne (toString .Values.userRoles) "false") (include "kraftd.isClusterWide" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kraftd.globalName" . }}-view
  labels:
    {{- include "kraftd.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [kraftd.io], resources: [kafkaclusters, kafkatopics, kafkausers], verbs: [get, list, watch]}
  - {apiGroups: [kraftd.io], resources: [kafkaclusters/scale, kafkaclusters/status, kafkatopics/status, kafkausers/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kraftd.globalName" . }}-edit
  labels:
    {{- include "kraftd.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [kraftd.io], resources: [kafkaclusters, kafkatopics, kafkausers], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [kraftd.io], resources: [kafkaclusters/scale], verbs: [update, patch]}
  - {apiGroups: [kraftd.io], resources: [kafkapreviews], verbs: [create, get, delete]}
{{- end }}
