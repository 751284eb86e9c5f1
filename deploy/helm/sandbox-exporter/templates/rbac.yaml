{{- if ne (toString (.Values.serviceAccount).create) "false" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "sandbox-exporter.serviceAccount" . }}
  namespace: {{ include "sandbox-exporter.namespace" . | quote }}
  labels: {{ include "sandbox-exporter.labels" (list .) }}
  annotations: {{ include "sandbox-exporter.textMap" (list (.Values.serviceAccount).annotations) }}
automountServiceAccountToken: false
{{- end }}
{{- if ne (toString (.Values.rbac).create) "false" }}
{{- $role := printf "%s:%s" (include "sandbox-exporter.namespace" .) (include "sandbox-exporter.name" .) | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{ include "sandbox-exporter.labels" (list .) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{ include "sandbox-exporter.labels" (list .) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "sandbox-exporter.serviceAccount" . }}
    namespace: {{ include "sandbox-exporter.namespace" . | quote }}
{{- end }}
