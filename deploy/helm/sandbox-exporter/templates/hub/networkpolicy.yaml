{{- if and (.Values.hub).enabled .Values.networkPolicy.enabled }}
{{- $exporters := dict "podSelector" (dict "matchLabels" (include "sandbox-exporter.selector" . | fromYaml)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sandbox-exporter.hub.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sandbox-exporter.hub.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        {{- concat (list $exporters) .Values.networkPolicy.from (.Values.hub.allowFrom | default list) | toYaml | nindent 8 }}
      ports:
        - {protocol: TCP, port: 44774}
  egress:
    - to: [{{ toJson $exporters }}]
      ports:
        - {protocol: TCP, port: 44772}
    {{- if .Values.hub.database.existingSecret }}
    - ports:
        {{- include "sandbox-exporter.dnsPorts" . | nindent 8 }}
        {{- range .Values.hub.database.ports }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    {{- end }}
{{- end }}
