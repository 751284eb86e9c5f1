{{- if (.Values.hub).enabled }}
{{- $_ := include "sandbox-exporter.checkConfig" (list . .Values.hub.config "hub.config") }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sandbox-exporter.hub.metadata" . | nindent 2 }}
data:
  config.yml: {{ .Values.hub.config | default dict | toYaml | toJson }}
  {{- include "sandbox-exporter.webConfig" . | nindent 2 }}
{{- end }}
