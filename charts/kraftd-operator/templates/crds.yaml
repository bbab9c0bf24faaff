{{- /* A template, and not in crds/, because Helm never upgrades what is there. */}}
{{- if .Values.installCRDs }}
{{ .Files.Get "files/kafkaclusters.yaml" }}
{{- end }}
