{{- $role := printf "%s:%s" .Release.Namespace (include "sandbox-exporter.name" .) | quote -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sandbox-exporter.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels:
    {{- include "sandbox-exporter.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "sandbox-exporter.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "sandbox-exporter.name" . }}
    namespace: {{ .Release.Namespace | quote }}
