apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sandbox-exporter.metadata" . | nindent 2 }}
data:
  config.yml: {{ include "sandbox-exporter.config" . | toJson }}
  {{- include "sandbox-exporter.webConfig" . | nindent 2 }}
