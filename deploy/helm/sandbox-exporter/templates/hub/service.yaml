{{- if (.Values.hub).enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "sandbox-exporter.hub.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "sandbox-exporter.hub.selector" . | nindent 4 }}
  ports:
    - {name: {{ include "sandbox-exporter.scheme" . }}, port: 44774, targetPort: metrics}
{{- with .Values.hub.ingress }}
{{- if .enabled }}
{{- if not .hosts }}{{ fail "hub.ingress.enabled needs a name in hub.ingress.hosts" }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "sandbox-exporter.hub.metadata" $ | nindent 2 }}
  annotations: {{ include "sandbox-exporter.textMap" (list .annotations) }}
spec:
  {{- include "sandbox-exporter.given" (list . "ingressClassName" "tls") | indent 2 }}
  rules:
    {{- range .hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "sandbox-exporter.hub.name" $ }}, port: {number: 44774}}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
