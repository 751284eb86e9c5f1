{{/* The exporter's config file, checked, and with the default that a cluster needs. */}}
{{- define "sandbox-exporter.config" -}}
{{- $text := toYaml (.Values.config | default dict) }}
{{- if kindIs "string" .Values.config }}
{{- $text = .Values.config | trimPrefix "\ufeff" | replace "\r\n" "\n" }}
{{- end }}
{{- $config := fromYaml $text }}
{{- with $config.Error }}
{{- fail (printf "config is not a YAML mapping: %s" .) }}
{{- end }}
{{- include "sandbox-exporter.checkConfig" (list . $config "config") }}
{{- $default := dict "per_sandbox" "notable" }}
{{- $wanted := set (deepCopy $config) "series" (merge (deepCopy ($config.series | default dict)) $default) }}
{{- if not (hasKey $config "series") }}
{{- $text = printf "%s\nseries: %s\n" (trimSuffix "\n" $text) (toJson $default) }}
{{- end }}
{{- /* A file's own text is kept where it can be, because Helm reads a key such as `no` as false. */}}
{{- ternary $text (toYaml $wanted) (and (deepEqual (fromYaml $text) $wanted) (not (regexMatch "(?m)^[{]" $text))) }}
{{- end }}

{{/* Takes (list $ CONFIG PATH). */}}
{{- define "sandbox-exporter.checkConfig" -}}
{{- include "sandbox-exporter.check" (list (index . 1) ((first .).Files.Get "files/config.schema.json" | fromJson) (last .)) }}
{{- end }}

{{/*
Fails unless a value fits a schema. Helm does that for a mapping, but not for the text that --set-file gives.
Takes (list VALUE SCHEMA PATH).
*/}}
{{- define "sandbox-exporter.check" -}}
{{- $value := index . 0 }}
{{- $schema := index . 1 }}
{{- $path := index . 2 }}
{{- $types := $schema.type | default list }}
{{- if kindIs "invalid" $value }}
{{- else if $schema.enum }}
  {{- if not (has $value $schema.enum) }}
    {{- fail (printf "%s must be one of %s" $path (compact $schema.enum | join ", ")) }}
  {{- end }}
{{- else if has "object" $types }}
  {{- if not (kindIs "map" $value) }}{{ fail (printf "%s must be a mapping" $path) }}{{ end }}
  {{- range $key, $each := $value }}
    {{- $inner := get ($schema.properties | default dict) $key | default $schema.additionalProperties }}
    {{- if not $inner }}
      {{- fail (printf "%s.%s is not a setting; the keys there are %s" $path $key (keys $schema.properties | sortAlpha | join ", ")) }}
    {{- end }}
    {{- include "sandbox-exporter.check" (list $each $inner (printf "%s.%s" $path $key)) }}
  {{- end }}
{{- else if has "array" $types }}
  {{- if not (kindIs "slice" $value) }}{{ fail (printf "%s must be a list" $path) }}{{ end }}
  {{- range $value }}
    {{- include "sandbox-exporter.check" (list . $schema.items $path) }}
  {{- end }}
{{- else if or (kindIs "map" $value) (kindIs "slice" $value) }}
  {{- fail (printf "%s must be one value" $path) }}
{{- else if $schema.pattern }}
  {{- $written := toJson $value | trimAll "\"" }}
  {{- if not (regexMatch $schema.pattern $written) }}
    {{- fail (printf "%s must be %s" $path $schema.description) }}
  {{- else if not (regexMatch "^[-0-9.]+$" $written) }}
  {{- else if and (hasKey $schema "minimum") (lt (float64 $written) $schema.minimum) }}
    {{- fail (printf "%s must be at least %s" $path (toJson $schema.minimum)) }}
  {{- else if and (hasKey $schema "maximum") (gt (float64 $written) $schema.maximum) }}
    {{- fail (printf "%s must be at most %s" $path (toJson $schema.maximum)) }}
  {{- end }}
{{- end }}
{{- end }}
