{{- /* A template, and not in crds/, because Helm never upgrades what is there. */}}
{{- if .Values.installCRDs }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
