{{- /* The images that a KafkaCluster names, with an empty one where it leaves Apache Kafka's to the default. */}}
{{- define "kraftd.imagesOf" -}}
(has({{ . }}.images) && has({{ . }}.images.kraftd) ? [{{ . }}.images.kraftd] : []) +
(has({{ . }}.images) && has({{ . }}.images.apacheKafka) ? [{{ . }}.images.apacheKafka] :
  (has({{ . }}.engine) && {{ . }}.engine == 'ApacheKafka') ||
  (has({{ . }}.nodes) && {{ . }}.nodes.exists(it, has(it.engine) && it.engine == 'ApacheKafka')) ? [''] : [])
{{- end }}

{{- if .Values.allowedImages }}
{{- $allowed := append .Values.allowedImages (include "kraftd.image" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kraftd.globalName" . }}-images
  labels: {{- include "kraftd.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- with .Values.namespaces }}
    namespaceSelector: {{ include "kraftd.namespaceSelector" . }}
    {{- end }}
    resourceRules:
      - {apiGroups: [kraftd.io], apiVersions: ["*"], resources: [kafkaclusters], operations: [CREATE, UPDATE]}
  variables:
    - name: wanted
      expression: {{ include "kraftd.imagesOf" "object.spec" | toJson }}
    - name: stored
      expression: {{ include "kraftd.imagesOf" "oldObject.spec" | printf "oldObject == null ? [] : (%s)" | toJson }}
    - name: allowed
      expression: {{ toJson $allowed | toJson }}
  validations:
    - expression: >-
        variables.wanted.all(image, image in variables.stored || variables.allowed.exists(it,
        it.endsWith('*') ? image.startsWith(it.substring(0, it.size() - 1)) : image == it))
      message: {{ printf "set images.kraftd, and for ApacheKafka images.apacheKafka, to one of the operator's allowedImages: %s" (join ", " $allowed) | quote }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kraftd.globalName" . }}-images
  labels: {{- include "kraftd.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kraftd.globalName" . }}-images
  validationActions: [Deny]
{{- end }}
