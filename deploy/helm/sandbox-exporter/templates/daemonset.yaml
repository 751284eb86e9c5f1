{{- $hub := (.Values.hub).enabled }}
{{- $secrets := dict "token" (include "sandbox-exporter.tokenSecret" .) "admin" .Values.token.adminSecret "tls" .Values.tls.existingSecret }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "sandbox-exporter.metadata" . | nindent 2 }}
  annotations: {{ include "sandbox-exporter.textMap" (list .Values.daemonsetAnnotations) }}
spec:
  selector:
    matchLabels:
      {{- include "sandbox-exporter.selector" . | nindent 6 }}
  {{- include "sandbox-exporter.given" (list .Values "revisionHistoryLimit") | indent 2 }}
  {{- with .Values.updateStrategy }}
  updateStrategy: {{ ternary (pick . "type") . (eq (toString .type) "OnDelete") | toJson }}
  {{- end }}
  template:
    metadata:
      labels: {{ include "sandbox-exporter.labels" (list . .Values.podLabels) }}
      {{- $own := dict "checksum/config" (include "sandbox-exporter.config" . | sha256sum) "kubectl.kubernetes.io/default-container" "exporter" }}
      annotations: {{ include "sandbox-exporter.textMap" (list $own .Values.podAnnotations) }}
    spec:
      serviceAccountName: {{ include "sandbox-exporter.serviceAccount" . }}
      automountServiceAccountToken: true
      hostPID: {{ .Values.hostPID | default false }}
      enableServiceLinks: false
      {{- include "sandbox-exporter.pullSecrets" . | nindent 6 }}
      {{- include "sandbox-exporter.given" (list .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" "terminationGracePeriodSeconds") | indent 6 }}
      securityContext:
        {{- include "sandbox-exporter.user" . | nindent 8 }}
        {{- with .Values.seLinuxOptions }}
        seLinuxOptions: {{ toJson . }}
        {{- end }}
      {{- if .Values.records.hostPath }}
      initContainers:
        # The kubelet makes a host folder for root, and fsGroup does not apply to it.
        - name: own-records
          {{- include "sandbox-exporter.image" . | nindent 10 }}
          command: [chown, "65532:65532", /state]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: state, mountPath: /state}
      {{- end }}
      containers:
        - name: exporter
          {{- include "sandbox-exporter.image" . | nindent 10 }}
          {{- if (.Values.kernelLog).enabled }}
          command: [python-syslog, -m, sandbox_exporter]
          {{- end }}
          args:
            - serve
            - --discover=kubernetes
            - --path.cgroupfs=/host/cgroup
            - --path.logs=/host/log
            - --config.file=/etc/sandbox-exporter/config/config.yml
            - --web.listen-address=:44772
            {{- if .Values.tls.existingSecret }}
            - --web.config.file=/etc/sandbox-exporter/config/web.yml
            {{- end }}
            {{- if .Values.logEvents }}
            - --log.events
            {{- end }}
            {{- if $hub }}
            - --hub.url={{ include "sandbox-exporter.scheme" . }}://{{ include "sandbox-exporter.hub.host" . }}:44774
            {{- /* No certificate names a pod's address, so with TLS the hub could not tell that it has reached the node. */}}
            {{- if not .Values.tls.existingSecret }}
            - --hub.advertise-url=http://{{ include "sandbox-exporter.hub.podAddress" . }}:44772
            {{- end }}
            {{- end }}
            {{- range .Values.select.namespaces }}
            - {{ printf "--namespace=%s" . | quote }}
            {{- end }}
            {{- range $key, $value := .Values.select.labels }}
            - {{ printf "--selector=%s=%v" $key $value | quote }}
            {{- end }}
            {{- range .Values.select.containers }}
            - {{ printf "--container=%s" . | quote }}
            {{- end }}
            {{- if .Values.select.systemPods }}
            - --include-system-pods
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- include "sandbox-exporter.tokenVariables" . | nindent 12 }}
            {{- if $hub }}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: SANDBOX_EXPORTER_HUB_TOKEN_FILE, value: /etc/sandbox-exporter/hub/token}
            {{- if .Values.tls.existingSecret }}
            - {name: SSL_CERT_FILE, value: /etc/sandbox-exporter/tls/ca.crt}
            {{- end }}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 44772}
          {{- include "sandbox-exporter.probes" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]{{ if (.Values.kernelLog).enabled }}, add: [SYSLOG]{{ end }}}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            - {name: container-names, mountPath: /host/log/containers, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /etc/sandbox-exporter/config, readOnly: true}
            {{- include "sandbox-exporter.secretMounts" $secrets | indent 12 }}
            {{- if $hub }}
            - {name: hub, mountPath: /etc/sandbox-exporter/hub, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # Only links are in this folder. The logs that they point to are not mounted.
        - name: container-names
          hostPath: {path: /var/log/containers, type: Directory}
        - name: state
          {{- with .Values.records.hostPath }}
          hostPath:
            path: {{ printf "%s/%s.%s" . $.Release.Namespace $.Release.Name | quote }}
            type: DirectoryOrCreate
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
        - name: config
          configMap: {name: {{ include "sandbox-exporter.name" . }}}
        {{- include "sandbox-exporter.secretVolumes" $secrets | indent 8 }}
        {{- if $hub }}
        - name: hub
          secret: {secretName: {{ include "sandbox-exporter.hub.tokenSecret" . | quote }}, items: [{key: token, path: token}], defaultMode: 288}
        {{- end }}
