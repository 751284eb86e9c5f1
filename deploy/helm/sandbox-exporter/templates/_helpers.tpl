{{- define "sandbox-exporter.app" -}}
{{- .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{- define "sandbox-exporter.name" -}}
{{- $app := include "sandbox-exporter.app" . }}
{{- .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-%s" .Release.Name $app) (contains $app .Release.Name)) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "sandbox-exporter.namespace" -}}
{{- .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "sandbox-exporter.serviceAccount" -}}
{{- (.Values.serviceAccount).name | default (include "sandbox-exporter.name" .) }}
{{- end }}

{{- define "sandbox-exporter.tokenSecret" -}}
{{- .Values.token.existingSecret | default (include "sandbox-exporter.name" .) }}
{{- end }}

{{- define "sandbox-exporter.selector" -}}
app.kubernetes.io/name: {{ include "sandbox-exporter.app" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Maps merged into one, where the last wins. Every value becomes text, because `--set` reads 1 and true otherwise. */}}
{{- define "sandbox-exporter.textMap" -}}
{{- $all := dict }}
{{- range . }}
{{- range $key, $value := . }}
{{- $_ := set $all $key (toString $value) }}
{{- end }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* Takes (list $ MORE_LABELS...). */}}
{{- define "sandbox-exporter.labels" -}}
{{- $root := first . }}
{{- $own := include "sandbox-exporter.selector" $root | fromYaml }}
{{- $release := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- include "sandbox-exporter.textMap" (concat (list $release $root.Values.commonLabels $own) (rest .)) }}
{{- end }}

{{- define "sandbox-exporter.metadata" -}}
name: {{ include "sandbox-exporter.name" . }}
namespace: {{ include "sandbox-exporter.namespace" . | quote }}
labels: {{ include "sandbox-exporter.labels" (list .) }}
{{- end }}

{{/* Those of some keys that are set, as YAML. Takes (list SETTINGS KEY...). */}}
{{- define "sandbox-exporter.given" -}}
{{- range $key := rest . }}
{{- with get (first $) $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "sandbox-exporter.image" -}}
{{- $image := .Values.image }}
{{- $name := list ((.Values.global).imageRegistry | default $image.registry) $image.repository | compact | join "/" -}}
image: {{ list (printf "%s:%s" $name ($image.tag | default .Chart.AppVersion)) $image.digest | compact | join "@" | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{- define "sandbox-exporter.pullSecrets" -}}
{{- $secrets := list }}
{{- range list (.Values.global).imagePullSecrets .Values.imagePullSecrets .Values.image.pullSecrets }}
{{- range . }}
{{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) }}
{{- end }}
{{- end -}}
imagePullSecrets: {{ uniq $secrets | toJson }}
{{- end }}

{{- define "sandbox-exporter.user" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "sandbox-exporter.scheme" -}}
{{- if .Values.tls.existingSecret }}https{{ else }}http{{ end }}
{{- end }}

{{- define "sandbox-exporter.probes" -}}
{{- $get := printf "port: metrics, scheme: %s" (include "sandbox-exporter.scheme" . | upper) -}}
startupProbe:
  httpGet: {path: /-/healthy, {{ $get }}}
  timeoutSeconds: 5
  periodSeconds: 2
  failureThreshold: 150
readinessProbe:
  httpGet: {path: /-/ready, {{ $get }}}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /-/healthy, {{ $get }}}
  timeoutSeconds: 5
  # A node under load is when the exporter is needed most, so a restart comes late.
  failureThreshold: 12
{{- end }}

{{- define "sandbox-exporter.webConfig" -}}
{{- if .Values.tls.existingSecret -}}
web.yml: |
  tls_server_config:
    cert_file: /etc/sandbox-exporter/tls/tls.crt
    key_file: /etc/sandbox-exporter/tls/tls.key
{{- end }}
{{- end }}

{{- define "sandbox-exporter.tokenVariables" -}}
- {name: SANDBOX_EXPORTER_TOKEN_FILE, value: /etc/sandbox-exporter/token/token}
{{- if .Values.token.adminSecret }}
- {name: SANDBOX_EXPORTER_ADMIN_TOKEN_FILE, value: /etc/sandbox-exporter/admin/token}
{{- end }}
{{- end }}

{{/* This and the next take a map from a volume's name to its secret's, and leave out those with none. */}}
{{- define "sandbox-exporter.secretMounts" -}}
{{- range $name, $secret := . }}
{{- if $secret }}
- {name: {{ $name }}, mountPath: /etc/sandbox-exporter/{{ $name }}, readOnly: true}
{{- end }}
{{- end }}
{{- end }}

{{- define "sandbox-exporter.secretVolumes" -}}
{{- range $name, $secret := . }}
{{- if $secret }}
- name: {{ $name }}
  secret: {secretName: {{ quote $secret }}, defaultMode: 288} # r--r-----
{{- end }}
{{- end }}
{{- end }}

{{- define "sandbox-exporter.dnsPorts" -}}
- {protocol: UDP, port: 53}
- {protocol: TCP, port: 53}
{{- end }}
