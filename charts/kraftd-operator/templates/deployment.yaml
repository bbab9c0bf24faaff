apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "kraftd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kraftd.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "kraftd.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kraftd.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "kraftd.name" . }}
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "kraftd.selector" . | nindent 14 }}
      containers:
        - name: operator
          image: {{ include "kraftd.image" . | quote }}
          command:
            - kraftd-operator
            - run
            - --default-image={{ include "kraftd.image" . }}
            - --http-port=9404
            - --lease={{ include "kraftd.name" . }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            - --network-policies={{ dig "clusters" true (.Values.networkPolicy | default dict) }}
            {{- with include "kraftd.metricsPeer" . }}
            - {{ print "--metrics-peer=" . | quote }}
            {{- end }}
            {{- if not (include "kraftd.readsNamespaces" .) }}
            - --read-namespaces=false
            {{- end }}
            {{- if .Values.istioAmbient }}
            - --istio-ambient
            {{- end }}
            {{- $isDetected := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
            {{- if kindIs "bool" .Values.openShift | ternary .Values.openShift $isDetected }}
            - --assigned-user-ids
            {{- end }}
            {{- with .Values.defaultResources }}
            - {{ toJson . | print "--default-resources=" | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: RUST_LOG
              value: warn,kraftd_operator={{ .Values.logLevel }}
            - name: KRAFTD_LOG_FORMAT
              value: {{ .Values.logFormat }}
          ports:
            - {name: http, containerPort: 9404}
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "kraftd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kraftd.labels" . | nindent 4 }}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kraftd.selector" . | nindent 6 }}
{{- end }}
