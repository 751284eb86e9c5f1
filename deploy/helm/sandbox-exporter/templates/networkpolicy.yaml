{{- if .Values.networkPolicy.enabled }}
{{- $hub := dict "podSelector" (dict "matchLabels" (include "sandbox-exporter.hub.selector" . | fromYaml)) }}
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
        {{- if (.Values.hub).enabled }}
        - {{ toJson $hub }}
        {{- end }}
      ports:
        - {protocol: TCP, port: 44772}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiPorts }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    {{- if (.Values.hub).enabled }}
    - to: [{{ toJson $hub }}]
      ports:
        - {protocol: TCP, port: 44774}
    - ports:
        {{- include "sandbox-exporter.dnsPorts" . | nindent 8 }}
    {{- end }}
{{- end }}
