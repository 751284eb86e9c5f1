{{- range $namespace, $team := (.Values.alertmanagerConfig).namespaces }}
---
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  name: {{ include "sandbox-exporter.name" $ }}
  namespace: {{ quote $namespace }}
  labels: {{ include "sandbox-exporter.selectedLabels" (list $ "Alertmanager" "alertmanagerConfigSelector" $.Values.alertmanagerConfig) }}
spec:
  {{- $.Files.Get "files/routing.yml" | nindent 2 }}
  receivers:
    - name: nobody
    - {{ merge (dict "name" "webhook") $team.receiver | toJson }}
    - {{ merge (dict "name" "pager") ($team.pager | default $team.receiver) | toJson }}
{{- end }}
