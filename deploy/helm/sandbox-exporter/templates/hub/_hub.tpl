{{- define "sandbox-exporter.hub.name" -}}
{{- include "sandbox-exporter.name" . | trunc 59 | trimSuffix "-" }}-hub
{{- end }}

{{/* Its own name keeps the hub out of every selector that is meant for the exporters. */}}
{{- define "sandbox-exporter.hub.selector" -}}
app.kubernetes.io/name: {{ include "sandbox-exporter.app" . | trunc 59 }}-hub
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sandbox-exporter.hub.metadata" -}}
name: {{ include "sandbox-exporter.hub.name" . }}
namespace: {{ include "sandbox-exporter.namespace" . | quote }}
labels: {{ include "sandbox-exporter.labels" (list . (include "sandbox-exporter.hub.selector" . | fromYaml)) }}
{{- end }}

{{- define "sandbox-exporter.hub.host" -}}
{{- include "sandbox-exporter.hub.name" . }}.{{ include "sandbox-exporter.namespace" . }}.svc
{{- end }}

{{- define "sandbox-exporter.hub.tokenSecret" -}}
{{- .Values.hub.nodeToken.existingSecret | default (include "sandbox-exporter.hub.name" .) }}
{{- end }}

{{/* "true" if the chart claims a volume for SQLite. */}}
{{- define "sandbox-exporter.hub.claims" -}}
{{- with .Values.hub }}
{{- if and .persistence.enabled (not .persistence.existingClaim) (not .database.existingSecret) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Where a browser finds the hub. Empty where that is the plain port-forward that the rules assume. */}}
{{- define "sandbox-exporter.hub.link" -}}
{{- if .Values.prometheusRule.hubUrl }}
{{- trimSuffix "/" .Values.prometheusRule.hubUrl }}
{{- else if not (.Values.hub).enabled }}
{{- else if .Values.hub.ingress.enabled }}
{{- if .Values.hub.ingress.tls }}https{{ else }}http{{ end }}://{{ first .Values.hub.ingress.hosts }}
{{- else if .Values.tls.existingSecret -}}
https://localhost:44774
{{- end }}
{{- end }}

{{/* An exporter's own address, as a URL writes it. */}}
{{- define "sandbox-exporter.hub.podAddress" -}}
{{- $family := .Values.hub.podIPFamily | default (lookup "v1" "Service" "default" "kubernetes" | dig "spec" "ipFamilies" (list "IPv4") | first) }}
{{- if eq $family "IPv6" }}[$(POD_IP)]{{ else }}$(POD_IP){{ end }}
{{- end }}
