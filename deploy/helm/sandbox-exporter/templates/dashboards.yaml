{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sandbox-exporter.name" $ }}-{{ base $path | trimSuffix ".json" | trimPrefix "sandbox-" }}
  namespace: {{ $.Values.dashboards.namespace | default (include "sandbox-exporter.namespace" $) | quote }}
  labels: {{ include "sandbox-exporter.labels" (list $ $.Values.dashboards.labels) }}
  annotations: {{ include "sandbox-exporter.textMap" (list $.Values.dashboards.annotations) }}
data:
  {{ base $path }}: |
    {{- $.Files.Get $path | nindent 4 }}
{{- end }}
{{- end }}
