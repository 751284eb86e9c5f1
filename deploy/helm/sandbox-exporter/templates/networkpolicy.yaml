{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sandbox-exporter.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sandbox-exporter.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        {{- toYaml .Values.networkPolicy.from | nindent 8 }}
      ports:
        - {protocol: TCP, port: 44772}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiPorts }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
{{- end }}
