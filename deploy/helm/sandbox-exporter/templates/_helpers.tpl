{{- define "sandbox-exporter.name" -}}
{{- ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "sandbox-exporter.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sandbox-exporter.labels" -}}
{{ include "sandbox-exporter.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "sandbox-exporter.metadata" -}}
name: {{ include "sandbox-exporter.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sandbox-exporter.labels" . | nindent 2 }}
{{- end }}

{{/* A map with every value as text, because `--set` reads 1 and true as a number and a boolean. */}}
{{- define "sandbox-exporter.textMap" -}}
{{- range $key, $value := . }}
{{ $key | quote }}: {{ $value | quote }}
{{- end }}
{{- end }}

{{- define "sandbox-exporter.config" -}}
{{- if kindIs "string" .Values.config }}
{{- .Values.config | trimPrefix "\ufeff" | replace "\r\n" "\n" }}
{{- else }}
{{- toYaml (.Values.config | default dict) }}
{{- end }}
{{- end }}

{{- define "sandbox-exporter.tokenSecret" -}}
{{- .Values.token.existingSecret | default (include "sandbox-exporter.name" .) }}
{{- end }}

{{/* "true" if an object of the Prometheus Operator is wanted. Takes (list $ SETTINGS). */}}
{{- define "sandbox-exporter.wanted" -}}
{{- $enabled := (last .).enabled | toString }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") ((first .).Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}true{{ end }}
{{- end }}

{{/*
Metadata for such an object, with the labels that the cluster's Prometheus selects on: without them,
kube-prometheus-stack ignores it in silence. Takes (list $ SELECTOR_FIELD SETTINGS).
*/}}
{{- define "sandbox-exporter.selectedMetadata" -}}
{{- $root := first . }}
{{- $labels := deepCopy ((last .).labels | default dict) }}
{{- if $root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus" }}
{{- range $prometheus := (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items }}
{{- $labels = merge $labels (dig "spec" (index $ 1) "matchLabels" dict $prometheus) }}
{{- end }}
{{- end -}}
name: {{ include "sandbox-exporter.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "sandbox-exporter.textMap" (merge $labels (include "sandbox-exporter.labels" $root | fromYaml)) | trim | nindent 2 }}
{{- end }}

{{- define "sandbox-exporter.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "sandbox-exporter.probe" -}}
httpGet:
  path: {{ last . }}
  port: metrics
  scheme: {{ if (first .).Values.tls.existingSecret }}HTTPS{{ else }}HTTP{{ end }}
timeoutSeconds: 5
{{- end }}
