{{- if include "sandbox-exporter.wanted" (list . .Values.podMonitor) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "sandbox-exporter.selectedMetadata" (list . "podMonitorSelector" .Values.podMonitor) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sandbox-exporter.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      authorization:
        credentials: {name: {{ include "sandbox-exporter.tokenSecret" . | quote }}, key: token}
      {{- with .Values.tls.existingSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ $.Values.tls.serverName | quote }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # These would name the exporter's own pod, and displace the sandbox's on sandbox_info.
        - {action: labeldrop, regex: namespace|pod|container|endpoint}
{{- end }}
