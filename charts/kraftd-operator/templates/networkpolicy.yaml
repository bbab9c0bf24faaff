{{- /* The values may lack networkPolicy altogether: --reuse-values brings no new defaults. */}}
{{- $values := .Values.networkPolicy | default dict }}
{{- if dig "operator" true $values }}
{{- $tunnel := ternary "" ", {port: 15008}" (not .Values.istioAmbient) }}

{{- /* Most enforcers see the port behind the Service. `helm template` cannot look it up, and gets the usual ones. */}}
{{- $apiPorts := list 443 6443 8443 16443 }}
{{- if include "kraftd.isClusterWide" . }}
{{- with lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes" }}
{{- $apiPorts = list 443 }}
{{- range .ports }}{{ $apiPorts = append $apiPorts (int .port) }}{{ end }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "kraftd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kraftd.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "kraftd.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with include "kraftd.metricsPeer" . }}
  ingress:
    - ports: [{port: 9404}{{ $tunnel }}]
      from: [{{ . }}]
  {{- end }}
  egress:
    # The API server, whose addresses change.
    - ports: [{{ range uniq $apiPorts }}{port: {{ . }}}, {{ end }}]
    # DNS: a pod, a cache on the machine or the cloud's. A pod's own port need not be 53.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - namespaceSelector: {{ include "kraftd.namespaceSelector" (list "kube-system") }}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
        - namespaceSelector: {{ include "kraftd.namespaceSelector" (list "openshift-dns") }}
    # The clusters' nodes.
    - ports: [{port: 9090}, {port: 9091}, {port: 9404}{{ $tunnel }}]
      to:
        - namespaceSelector: {{ with .Values.namespaces }}{{ include "kraftd.namespaceSelector" . }}{{ else }}{}{{ end }}
          podSelector:
            matchLabels: {app.kubernetes.io/managed-by: kraftd-operator}
    # An injected sidecar of Istio or Linkerd passes nothing on until it reaches its control plane.
    - ports: [{port: 15012}]
      to:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app: istiod}
    - to:
        - namespaceSelector:
            matchLabels: {linkerd.io/is-control-plane: "true"}
    {{- range $values.operatorEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
