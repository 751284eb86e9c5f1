{{- if include "sandbox-exporter.wanted" (list . .Values.prometheusRule) }}
{{- if and (include "sandbox-exporter.config" . | fromYaml).thresholds (not .Values.prometheusRule.rules) }}
{{- fail "the shipped rules would not follow config.thresholds; run `sandbox-exporter rules --config.file FILE > rules.yml` and add --set-file prometheusRule.rules=rules.yml" }}
{{- end }}
{{- $files := list (.Files.Get "files/recording.rules.yml") (.Files.Get "files/alerting.rules.yml") }}
{{- with .Values.prometheusRule.rules }}{{ $files = list . }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sandbox-exporter.selectedMetadata" (list . "ruleSelector" .Values.prometheusRule) | nindent 2 }}
spec:
  groups:
    {{- range $files }}
    {{- (fromYaml .).groups | required "a rule file has no groups; prometheusRule.rules takes a plain rule file, and the chart's files/ must be symbolic links" | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
