apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sandbox-exporter.metadata" . | nindent 2 }}
data:
  config.yml: {{ include "sandbox-exporter.config" . | toJson }}
  {{- if .Values.tls.existingSecret }}
  web.yml: |
    tls_server_config:
      cert_file: /etc/sandbox-exporter/tls/tls.crt
      key_file: /etc/sandbox-exporter/tls/tls.key
  {{- end }}
