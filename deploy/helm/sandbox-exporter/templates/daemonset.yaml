apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "sandbox-exporter.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sandbox-exporter.selector" . | nindent 6 }}
  updateStrategy:
    # No surge: two exporters on a node would count each sandbox twice.
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  template:
    metadata:
      labels:
        {{- include "sandbox-exporter.labels" . | nindent 8 }}
        {{- include "sandbox-exporter.textMap" .Values.podLabels | indent 8 }}
      annotations:
        checksum/config: {{ include "sandbox-exporter.config" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: exporter
        {{- include "sandbox-exporter.textMap" .Values.podAnnotations | indent 8 }}
    spec:
      serviceAccountName: {{ include "sandbox-exporter.name" . }}
      automountServiceAccountToken: true
      hostPID: {{ .Values.hostPID | default false }}
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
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
            {{- range .Values.select.namespaces }}
            - {{ printf "--namespace=%s" . | quote }}
            {{- end }}
            {{- range $key, $value := .Values.select.labels }}
            - {{ printf "--selector=%s=%v" $key $value | quote }}
            {{- end }}
            {{- range .Values.select.containers }}
            - {{ printf "--container=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: SANDBOX_EXPORTER_TOKEN_FILE, value: /etc/sandbox-exporter/token/token}
            {{- if .Values.token.adminSecret }}
            - {name: SANDBOX_EXPORTER_ADMIN_TOKEN_FILE, value: /etc/sandbox-exporter/admin/token}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 44772}
          startupProbe:
            {{- include "sandbox-exporter.probe" (list . "/-/healthy") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            {{- include "sandbox-exporter.probe" (list . "/-/ready") | nindent 12 }}
          livenessProbe:
            {{- include "sandbox-exporter.probe" (list . "/-/healthy") | nindent 12 }}
            # A node under load is when the exporter is needed most, so a restart comes late.
            failureThreshold: 12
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
            - {name: token, mountPath: /etc/sandbox-exporter/token, readOnly: true}
            {{- if .Values.token.adminSecret }}
            - {name: admin, mountPath: /etc/sandbox-exporter/admin, readOnly: true}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/sandbox-exporter/tls, readOnly: true}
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
        - name: config
          configMap: {name: {{ include "sandbox-exporter.name" . }}}
        {{- range $name, $secret := dict "token" (include "sandbox-exporter.tokenSecret" .) "admin" .Values.token.adminSecret "tls" .Values.tls.existingSecret }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 288} # r--r-----
        {{- end }}
        {{- end }}
