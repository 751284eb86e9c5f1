# A sandbox with the exporter as a native sidecar, for Kubernetes 1.30 and later. It needs the token first:
#   kubectl create secret generic sandbox-exporter-sidecar --from-literal=token="$(openssl rand -hex 32)"
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandbox-exporter-sidecar
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbox-exporter-sidecar
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandbox-exporter-sidecar
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandbox-exporter-sidecar}
subjects:
  - {kind: ServiceAccount, name: sandbox-exporter-sidecar}
---
apiVersion: v1
kind: Pod
metadata:
  name: example-sandbox
  labels:
    app: example
    sandbox-exporter/sidecar: "true"
spec:
  restartPolicy: Never
  serviceAccountName: sandbox-exporter-sidecar
  # The sandbox runs untrusted code, so only the exporter gets the account's token, from the volume below.
  automountServiceAccountToken: false
  securityContext:
    seccompProfile: {type: RuntimeDefault}
  containers:
    # Yours goes here. This one runs out of memory after 20 s.
    - name: sandbox
      image: busybox:1.37
      command: [sh, -c, "sleep 20; tail /dev/zero"]
      resources:
        limits: {cpu: 500m, memory: 64Mi}
  initContainers:
    - name: exporter
      image: sandbox-exporter:0.2.0
      restartPolicy: Always
      args:
        - serve
        - --discover=kubernetes
        - --pod-uid=$(POD_UID)
        - --path.cgroupfs=/host/cgroup
        - --path.logs=/host/log
        - --web.listen-address=:44772
      env:
        - name: POD_UID
          valueFrom: {fieldRef: {fieldPath: metadata.uid}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        - name: SANDBOX_EXPORTER_TOKEN
          valueFrom: {secretKeyRef: {name: sandbox-exporter-sidecar, key: token}}
      ports:
        - {name: metrics, containerPort: 44772}
      # The sandbox starts once this passes, so its first moments are seen.
      startupProbe:
        httpGet: {path: /-/ready, port: metrics}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 300
      lifecycle:
        # Outlive the sandbox by two scrapes, or Prometheus never hears of its end.
        preStop:
          sleep: {seconds: 22}
      resources:
        requests: {cpu: 10m, memory: 64Mi}
        limits: {memory: 128Mi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
        - {name: container-names, mountPath: /host/log/containers, readOnly: true}
        - {name: state, mountPath: /state}
        - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  volumes:
    - name: cgroup
      hostPath: {path: /sys/fs/cgroup, type: Directory}
    - name: container-names
      hostPath: {path: /var/log/containers, type: Directory}
    - name: state
      emptyDir: {}
    - name: account
      projected:
        sources:
          - serviceAccountToken: {path: token}
          - configMap: {name: kube-root-ca.crt}
          - downwardAPI:
              items:
                - {path: namespace, fieldRef: {fieldPath: metadata.namespace}}
