{{- if and (.Values.hub).enabled (include "sandbox-exporter.wanted" (list . .Values.podMonitor)) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "sandbox-exporter.hub.name" . }}
  namespace: {{ include "sandbox-exporter.namespace" . | quote }}
  labels: {{ include "sandbox-exporter.selectedLabels" (list . "Prometheus" "podMonitorSelector" .Values.podMonitor) }}
spec:
  selector:
    matchLabels:
      {{- include "sandbox-exporter.hub.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {{ include "sandbox-exporter.endpoint" . | indent 6 | trim }}
      relabelings:
        # The rules take any job with "sandbox-exporter" in its name for an exporter.
        - {action: replace, targetLabel: job, replacement: sandbox-hub}
        {{- range .Values.podMonitor.relabelings }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
