{{- if include "sandbox-exporter.wanted" (list . .Values.prometheusRule) }}
{{- $settings := .Values.prometheusRule }}
{{- if and (include "sandbox-exporter.config" . | fromYaml).thresholds (not $settings.rules) }}
{{- fail "the shipped rules would not follow config.thresholds; run `sandbox-exporter rules --config.file FILE > rules.yml` and add --set-file prometheusRule.rules=rules.yml" }}
{{- end }}
{{- $files := list (.Files.Get "files/recording.rules.yml") (.Files.Get "files/alerting.rules.yml") }}
{{- with $settings.rules }}{{ $files = list . }}{{ end }}
{{- $disabled := $settings.disabled | default dict }}
{{- $alerts := list }}
{{- /* Alertmanager routes by namespace, so an alert about a node gets the exporter's. */}}
{{- $namespace := dict "namespace" (printf "{{ or $labels.namespace %q }}" (include "sandbox-exporter.namespace" .)) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "sandbox-exporter.name" . }}
  namespace: {{ include "sandbox-exporter.namespace" . | quote }}
  labels: {{ include "sandbox-exporter.selectedLabels" (list . "Prometheus" "ruleSelector" $settings) }}
spec:
  groups:
    {{- range $files }}
    {{- range $group := (include "sandbox-exporter.withLinks" (list $ .) | fromYaml).groups | required "a rule file has no groups; prometheusRule.rules takes a plain rule file, and the chart's files/ must be symbolic links" }}
    {{- $rules := list }}
    {{- range $rule := $group.rules }}
      {{- if $rule.alert }}
        {{- $alerts = append $alerts $rule.alert }}
        {{- $_ := include "sandbox-exporter.textMap" (list $namespace $rule.labels $settings.additionalRuleLabels) | fromJson | set $rule "labels" }}
        {{- $_ := include "sandbox-exporter.textMap" (list $rule.annotations $settings.additionalRuleAnnotations) | fromJson | set $rule "annotations" }}
      {{- end }}
      {{- $unwanted := and (eq (dig "labels" "severity" "" $rule) "none") (not $settings.autoscalingAlerts) }}
      {{- if not (or $unwanted (get $disabled ($rule.alert | default ""))) }}{{ $rules = append $rules $rule }}{{ end }}
    {{- end }}
    {{- if $rules }}
    {{- set $group "rules" $rules | list | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
    {{- end }}
{{- range $name, $_ := $disabled }}
{{- if not (has $name $alerts) }}
{{- fail (printf "prometheusRule.disabled names %s, which is not an alert; the alerts are %s" $name (uniq $alerts | join ", ")) }}
{{- end }}
{{- end }}
{{- end }}
