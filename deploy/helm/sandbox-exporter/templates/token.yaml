{{- if not .Values.token.existingSecret }}
{{- $installed := lookup "v1" "Secret" (include "sandbox-exporter.namespace" .) (include "sandbox-exporter.name" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "sandbox-exporter.metadata" . | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 43 | b64enc) $installed | quote }}
{{- end }}
