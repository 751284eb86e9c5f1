{{- if (.Values.hub).enabled }}
{{- $nodeToken := .Values.hub.nodeToken }}
{{- $digest := $nodeToken.sha256 }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "sandbox-exporter.hub.metadata" . | nindent 2 }}
data:
  {{- if $nodeToken.existingSecret }}
  {{- $_ := required "hub.nodeToken.existingSecret needs hub.nodeToken.sha256, as `printf %s TOKEN | sha256sum` prints it" $digest }}
  {{- else }}
  {{- $installed := lookup "v1" "Secret" (include "sandbox-exporter.namespace" .) (include "sandbox-exporter.hub.name" .) }}
  {{- $token := dig "data" "token" (randAlphaNum 43 | b64enc) $installed }}
  {{- $digest = b64dec $token | trim | sha256sum }}
  token: {{ quote $token }}
  {{- end }}
  {{- $tokens := prepend (.Values.hub.tokens | default list) (dict "name" "exporters" "role" "node" "sha256" $digest) }}
  {{- $seen := dict }}
  {{- range $tokens }}
  {{- with get $seen (lower .sha256) }}{{ fail (printf "another of hub.tokens has the sha256 of %s; give each its own" .) }}{{ end }}
  {{- $_ := set $seen (lower .sha256) .name }}
  {{- end }}
  tokens.yml: {{ dict "tokens" $tokens | toYaml | b64enc | quote }}
{{- end }}
