{{/* "true" if an object of the Prometheus Operator is wanted. Takes (list $ SETTINGS). */}}
{{- define "sandbox-exporter.wanted" -}}
{{- $enabled := (last .).enabled | toString }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") ((first .).Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}true{{ end }}
{{- end }}

{{/*
Labels for such an object, with those that the cluster's Prometheus or Alertmanager selects on: without them,
kube-prometheus-stack ignores it in silence. Takes (list $ KIND SELECTOR_FIELD SETTINGS).
*/}}
{{- define "sandbox-exporter.selectedLabels" -}}
{{- $root := first . }}
{{- $labels := list $root }}
{{- if $root.Capabilities.APIVersions.Has (print "monitoring.coreos.com/v1/" (index . 1)) }}
{{- range $server := (lookup "monitoring.coreos.com/v1" (index . 1) "" "").items | default list | reverse }}
{{- $labels = append $labels (dig "spec" (index $ 2) "matchLabels" dict $server) }}
{{- end }}
{{- end }}
{{- include "sandbox-exporter.labels" (concat $labels (list (last .).labels (last .).additionalLabels)) }}
{{- end }}

{{/* How Prometheus reaches a pod of this chart. */}}
{{- define "sandbox-exporter.endpoint" -}}
port: metrics
{{- include "sandbox-exporter.given" (list .Values.podMonitor "interval" "scrapeTimeout" "metricRelabelings") }}
authorization:
  credentials: {name: {{ include "sandbox-exporter.tokenSecret" . | quote }}, key: token}
{{- with .Values.tls.existingSecret }}
scheme: https
tlsConfig:
  serverName: {{ $.Values.tls.serverName | quote }}
  ca:
    secret: {name: {{ quote . }}, key: ca.crt}
{{- end }}
{{- end }}

{{/* A rule file with the user's addresses and names in its links and commands. Takes (list $ TEXT). */}}
{{- define "sandbox-exporter.withLinks" -}}
{{- $settings := (first .).Values.prometheusRule }}
{{- $text := last . | replace "app.kubernetes.io/name=sandbox-exporter" (print "app.kubernetes.io/name=" (include "sandbox-exporter.app" (first .))) }}
{{- with $settings.runbookUrl }}{{ $text = replace "runbook: docs/runbooks.md" (print "runbook_url: " .) $text }}{{ end }}
{{- with $settings.grafanaUrl }}{{ $text = replace "http://localhost:3000" (trimSuffix "/" .) $text }}{{ end }}
{{- with include "sandbox-exporter.hub.link" (first .) }}{{ $text = replace "http://localhost:44774" . $text }}{{ end }}
{{- $text }}
{{- end }}
