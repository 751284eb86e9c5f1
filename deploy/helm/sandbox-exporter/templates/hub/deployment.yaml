{{- if (.Values.hub).enabled }}
{{- $hub := .Values.hub }}
{{- $name := include "sandbox-exporter.hub.name" . }}
{{- $secrets := dict "token" (include "sandbox-exporter.tokenSecret" .) "admin" .Values.token.adminSecret "tls" .Values.tls.existingSecret "database" $hub.database.existingSecret }}
{{- if and (gt (int $hub.replicas) 1) (not $hub.database.existingSecret) }}
{{- fail "replicas of the hub cannot share SQLite; set hub.database.existingSecret to use PostgreSQL, or set hub.replicas to 1" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sandbox-exporter.hub.metadata" . | nindent 2 }}
spec:
  replicas: {{ $hub.replicas }}
  {{- include "sandbox-exporter.given" (list .Values "revisionHistoryLimit") | indent 2 }}
  {{- if $hub.database.existingSecret }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- else }}
  # The old pod must let go of SQLite first.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "sandbox-exporter.hub.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ include "sandbox-exporter.labels" (list . $hub.podLabels (include "sandbox-exporter.hub.selector" . | fromYaml)) }}
      annotations: {{ include "sandbox-exporter.textMap" (list (dict "checksum/config" (toYaml $hub.config | sha256sum)) $hub.podAnnotations) }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- include "sandbox-exporter.pullSecrets" . | nindent 6 }}
      {{- include "sandbox-exporter.given" (list $hub "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName") | indent 6 }}
      securityContext:
        {{- include "sandbox-exporter.user" . | nindent 8 }}
      containers:
        - name: hub
          {{- include "sandbox-exporter.image" . | nindent 10 }}
          args:
            - hub
            - --config.file=/etc/sandbox-exporter/config/config.yml
            - --web.listen-address=:44774
            - --web.tokens-file=/etc/sandbox-exporter/tokens/tokens.yml
            {{- if .Values.tls.existingSecret }}
            - --web.config.file=/etc/sandbox-exporter/config/web.yml
            {{- end }}
            {{- range $hub.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "sandbox-exporter.tokenVariables" . | nindent 12 }}
            {{- if $hub.database.existingSecret }}
            - {name: SANDBOX_EXPORTER_DATABASE_URL_FILE, value: {{ print "/etc/sandbox-exporter/database/" $hub.database.key | quote }}}
            {{- end }}
            {{- range $hub.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 44774}
          {{- include "sandbox-exporter.probes" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $hub.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            # SQLite sorts there.
            - {name: scratch, mountPath: /var/tmp}
            - {name: config, mountPath: /etc/sandbox-exporter/config, readOnly: true}
            - {name: tokens, mountPath: /etc/sandbox-exporter/tokens, readOnly: true}
            {{- include "sandbox-exporter.secretMounts" $secrets | indent 12 }}
            {{- range $hub.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: state
          {{- if and $hub.persistence.enabled (not $hub.database.existingSecret) }}
          persistentVolumeClaim: {claimName: {{ $hub.persistence.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: scratch, emptyDir: {}}
        - name: config
          configMap: {name: {{ $name }}}
        - name: tokens
          secret: {secretName: {{ $name }}, items: [{key: tokens.yml, path: tokens.yml}], defaultMode: 288}
        {{- include "sandbox-exporter.secretVolumes" $secrets | indent 8 }}
        {{- range $hub.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
