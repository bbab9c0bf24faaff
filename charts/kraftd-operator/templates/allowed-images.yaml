{{- /* The images that a KafkaCluster names, with an empty one where it leaves Apache Kafka's to the default. */}}
{{- define "kraftd.imagesOf" -}}
(has({{ . }}.images) && has({{ . }}.images.kraftd) ? [{{ . }}.images.kraftd] : []) +
(has({{ . }}.images) && has({{ . }}.images.apacheKafka) ? [{{ . }}.images.apacheKafka] :
  (has({{ . }}.engine) && {{ . }}.engine == 'ApacheKafka') ||
  (has({{ . }}.nodes) && {{ . }}.nodes.exists(it, has(it.engine) && it.engine == 'ApacheKafka')) ? [''] : [])
{{- end }}

{{- /* For each of a list of pod templates, the images of its containers and of its volumes. */}}
{{- define "kraftd.addedImagesOf" -}}
{{ . }}.map(pod,
  (has(pod.containers) ? pod.containers.map(it, it.image) : []) +
  (has(pod.initContainers) ? pod.initContainers.map(it, it.image) : []) +
  (has(pod.volumes) ? pod.volumes.filter(it, has(it.image) && has(it.image.reference)).map(it, it.image.reference) : []))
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
    - name: added
      expression: {{ include "kraftd.templatesOf" "object.spec" | include "kraftd.addedImagesOf" | toJson }}
    - name: storedAdded
      expression: {{ include "kraftd.templatesOf" "oldObject.spec" | include "kraftd.addedImagesOf" | printf "oldObject == null ? [] : (%s)" | toJson }}
    - name: allowed
      expression: {{ toJson $allowed | toJson }}
  validations:
    - expression: >-
        variables.wanted.all(image, image in variables.stored || variables.allowed.exists(it,
        it.endsWith('*') ? image.startsWith(it.substring(0, it.size() - 1)) : image == it))
      message: {{ printf "set images.kraftd, and for ApacheKafka images.apacheKafka, to one of the operator's allowedImages: %s" (join ", " $allowed) | quote }}
    - expression: >-
        variables.added.all(images, images.all(image, variables.storedAdded.exists(stored, image in stored) ||
        variables.allowed.exists(it, it.endsWith('*') ? image.startsWith(it.substring(0, it.size() - 1)) : image == it)))
      message: {{ printf "give the containers and volumes of podTemplate only the operator's allowedImages: %s" (join ", " $allowed) | quote }}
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
