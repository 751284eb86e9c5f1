{{- if and (.Values.hub).enabled (include "sandbox-exporter.hub.claims" .) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "sandbox-exporter.hub.metadata" . | nindent 2 }}
  annotations:
    # The records outlive an uninstall, as those on the nodes do.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.hub.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.hub.persistence.size | quote }}
{{- end }}
