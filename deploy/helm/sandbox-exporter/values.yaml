image:
  # Build deploy/Dockerfile, push it where your nodes can pull it, and name that here.
  repository: sandbox-exporter
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Which containers are sandboxes. Empty: all of them.
select:
  namespaces: []
  labels: {}
  containers: []

# Lets the exporter see the node's processes, so that it can name the one that was killed.
hostPID: true
# Gives it CAP_SYSLOG. It then takes that name from the kernel log, and need not infer it.
kernelLog:
  enabled: false

# The content of --config.file: thresholds, labels, quotas, caps, records.
# As a mapping here, or as text with --set-file config=FILE.
config:
extraArgs: []

token:
  # A secret with the key `token`. Empty: one is generated, and kept across upgrades.
  # Set it where the chart is rendered without a cluster, as by Argo CD, or each render makes a new token.
  existingSecret: ""
  # A secret with the key `token` for the admin routes. Empty: they are off.
  adminSecret: ""

tls:
  # A secret with tls.crt, tls.key and ca.crt, as cert-manager writes. Empty: plain HTTP.
  existingSecret: ""
  # The name in that certificate, which Prometheus checks.
  serverName: sandbox-exporter

records:
  # The folder on each node under which records outlive the pod. Empty: they go with the pod.
  hostPath: /var/lib/sandbox-exporter

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  # No CPU limit: a throttled exporter comes too late for a sandbox's last reading.
  limits:
    memory: 512Mi

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# On nodes that enforce SELinux: {type: spc_t}
seLinuxOptions: {}

networkPolicy:
  enabled: true
  # Who may connect. They need the token as well.
  from:
    - namespaceSelector: {}
      podSelector:
        matchExpressions:
          - key: app.kubernetes.io/name
            operator: In
            values: [prometheus, prometheus-agent, vmagent, alloy]
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          sandbox-exporter/client: "true"
  # The only way out is to the Kubernetes API, which a policy can name only by its port.
  apiPorts: [443, 6443, 8443, 16443]

# For both of these, `auto` means wherever the Prometheus Operator is installed. They take on the labels
# that the cluster's Prometheus selects on, and `labels` adds to those.
podMonitor:
  enabled: auto
  labels: {}
  # Up to one interval passes before an OOM kill is noticed.
  interval: 10s
prometheusRule:
  enabled: auto
  labels: {}
  # A rule file in place of the shipped rules: --set-file prometheusRule.rules=FILE, from `sandbox-exporter rules`.
  rules: ""

# One ConfigMap for each dashboard, labelled for Grafana's dashboard sidecar.
dashboards:
  enabled: true
  # Empty: the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations:
    grafana_folder: Sandboxes
