{{- if include "sandbox-exporter.wanted" (list . .Values.podMonitor) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "sandbox-exporter.name" . }}
  namespace: {{ include "sandbox-exporter.namespace" . | quote }}
  labels: {{ include "sandbox-exporter.selectedLabels" (list . "Prometheus" "podMonitorSelector" .Values.podMonitor) }}
spec:
  selector:
    matchLabels:
      {{- include "sandbox-exporter.selector" . | nindent 6 }}
  {{- include "sandbox-exporter.given" (list .Values.podMonitor "podTargetLabels" "sampleLimit" "targetLimit" "labelLimit" "labelNameLengthLimit" "labelValueLengthLimit") | indent 2 }}
  podMetricsEndpoints:
    - {{ include "sandbox-exporter.endpoint" . | indent 6 | trim }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # These would name the exporter's own pod, and displace the sandbox's.
        - {action: labeldrop, regex: namespace|pod|container|endpoint}
        {{- range .Values.podMonitor.relabelings }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
