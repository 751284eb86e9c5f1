{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sandbox-exporter.name" $ }}-{{ base $path | trimSuffix ".json" | trimPrefix "sandbox-" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "sandbox-exporter.labels" $ | nindent 4 }}
    {{- include "sandbox-exporter.textMap" $.Values.dashboards.labels | indent 4 }}
  annotations:
    {{- include "sandbox-exporter.textMap" $.Values.dashboards.annotations | indent 4 }}
data:
  {{ base $path }}: |
    {{- $.Files.Get $path | nindent 4 }}
{{- end }}
{{- end }}
