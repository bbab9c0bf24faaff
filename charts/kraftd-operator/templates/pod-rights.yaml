{{- /*
The operator creates the pods, so a pod template would lend its rights to whoever writes one. Once a cluster has a
service account or a volume, a new image or a new variable reaches those too.
*/}}
{{- if and (ne (toString .Values.requirePodRights) "false") (include "kraftd.isClusterWide" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kraftd.globalName" . }}-pod-rights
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
    - name: templates
      expression: {{ include "kraftd.templatesOf" "object.spec" | toJson }}
    - name: adds
      expression: >-
        variables.templates.exists(pod,
        has(pod.containers) || has(pod.initContainers) || has(pod.volumes) || has(pod.serviceAccountName))
    - name: isUnchanged
      expression: {{ include "kraftd.templatesOf" "oldObject.spec" | printf "oldObject != null && object.spec.?images == oldObject.spec.?images && variables.templates == %s" | toJson }}
  validations:
    - expression: >-
        !variables.adds || variables.isUnchanged ||
        authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: >-
        while podTemplate has containers, initContainers, volumes or a serviceAccountName, changing it or the images
        takes the right to create pods in this namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kraftd.globalName" . }}-pod-rights
  labels: {{- include "kraftd.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kraftd.globalName" . }}-pod-rights
  validationActions: [Deny]
{{- end }}
