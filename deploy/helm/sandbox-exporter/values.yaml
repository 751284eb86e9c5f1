image:
  # Build deploy/Dockerfile, push it where your nodes can pull it, and name that here.
  registry: ""
  repository: sandbox-exporter
  # Empty: the chart's appVersion.
  tag: ""
  # As in sha256:HEX. It decides over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # These and imagePullSecrets are all used.
  pullSecrets: []
imagePullSecrets: []
# A parent chart's imageRegistry and imagePullSecrets are read from here.
global: {}

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
# Labels for every object and pod.
commonLabels: {}
# More objects to install, each as a mapping or as text. They are templates.
extraManifests: []

# Which containers are sandboxes. Empty: all but those of system pods.
select:
  namespaces: []
  labels: {}
  containers: []
  # Also the pods of kube-system, of DaemonSets and of a critical priority.
  systemPods: false

# Lets the exporter see the node's processes, so that it can name the one that was killed.
hostPID: true
# Gives it CAP_SYSLOG. It then takes that name from the kernel log, and need not infer it.
kernelLog:
  enabled: false

# The content of --config.file: thresholds, labels, quotas, caps, series, records.
# Unless it says otherwise, series.per_sandbox is `notable`: only sandboxes that last or have trouble get their own series.
# As a mapping here, or as text with --set-file config=FILE.
config:
# A JSON line on standard output for each end and kill, for Loki or any other collector.
logEvents: true
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

serviceAccount:
  create: true
  # Empty: the release's full name.
  name: ""
  annotations: {}
rbac:
  # The exporter needs `list` and `watch` on pods in every namespace.
  create: true

token:
  # A secret with the key `token`. Empty: one is generated, and kept across upgrades. Running pods follow a change to it.
  # Set it where the chart is rendered without a cluster, as by Argo CD, or each render makes a new token.
  existingSecret: ""
  # A secret with the key `token` for the admin routes. Empty: they are off.
  adminSecret: ""

tls:
  # A secret with tls.crt, tls.key and ca.crt, as cert-manager writes. Empty: plain HTTP.
  existingSecret: ""
  # The name in that certificate which Prometheus checks. It must also name the hub, as FULLNAME-hub.NAMESPACE.svc.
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
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
    # Only 0 is allowed: two exporters on a node would count each sandbox twice.
    maxSurge: 0
revisionHistoryLimit: 10
terminationGracePeriodSeconds: 30
daemonsetAnnotations: {}
podLabels: {}
podAnnotations: {}
# On nodes that enforce SELinux: {type: spc_t}
seLinuxOptions: {}

# The hub keeps the records of all nodes, also of those that have gone. It shares `image`, `token` and `tls`.
hub:
  enabled: true
  # More than one needs PostgreSQL.
  replicas: 1
  database:
    # A secret with postgresql://USER:PASSWORD@HOST/DATABASE under that key. Empty: SQLite, on the volume below.
    existingSecret: ""
    key: url
    # For the network policy.
    ports: [5432, 6432]
  persistence:
    # False: SQLite goes with the pod, and a new pod gets only the records that the nodes still have.
    enabled: true
    # Empty: the cluster's default.
    storageClass: ""
    size: 10Gi
    existingClaim: ""
  # The hub's --config.file, as a mapping. Keep max_size under the size of the volume.
  config:
    records:
      max_size: 8Gi
  # Tokens for teams and harnesses. Running pods follow a change.
  tokens: []
  #  - {name: ml-harness, sha256: HEX_OF_THE_TOKEN, role: annotate, owners: [ml]}
  # The token that the exporters forward with. Empty: one is generated, and kept across upgrades.
  # Set both where the chart is rendered without a cluster: a secret with the key `token`, and that token's SHA-256.
  nodeToken:
    existingSecret: ""
    sha256: ""
  # IPv4 or IPv6: the kind of a pod's first address, where the hub asks an exporter about a running sandbox.
  # Empty: that of the cluster's `kubernetes` service, or IPv4 where the chart is rendered without a cluster.
  podIPFamily: ""
  ingress:
    enabled: false
    ingressClassName: ""
    annotations: {}
    hosts: []
    tls: []
  # Who may connect, besides the exporters and networkPolicy.from. Name your ingress controller here.
  allowFrom: []
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
    limits:
      memory: 512Mi
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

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
  # An exporter may reach the hub, DNS and the Kubernetes API, which a policy can name only by its port.
  apiPorts: [443, 6443, 8443, 16443]

# For both of these, `auto` means wherever the Prometheus Operator is installed. They take on the labels
# that the cluster's Prometheus selects on, and both `labels` and `additionalLabels` add to those.
podMonitor:
  enabled: auto
  labels: {}
  additionalLabels: {}
  # Up to one interval passes before an OOM kill is noticed.
  interval: 10s
  scrapeTimeout: ""
  # These come after the chart's own steps, which set `node`.
  relabelings: []
  metricRelabelings: []
  podTargetLabels: []
  # 0: no limit. A scrape that passes a limit is dropped whole, with its OOM kills.
  sampleLimit: 0
  targetLimit: 0
  labelLimit: 0
  labelNameLengthLimit: 0
  labelValueLengthLimit: 0
prometheusRule:
  enabled: auto
  labels: {}
  additionalLabels: {}
  # Alerts to leave out, as in {SandboxCPUHigh: true}.
  disabled: {}
  # The alerts of severity `none`, which advise autoscalers. kube-prometheus-stack's own routes would notify of them.
  autoscalingAlerts: false
  # For every alert.
  additionalRuleLabels: {}
  additionalRuleAnnotations: {}
  # For the links in notifications: where you publish docs/runbooks.md, and where a browser finds Grafana and the hub.
  # Without the first, the runbook is not a link. The hub's defaults to its ingress. Otherwise both default to localhost,
  # as `kubectl port-forward` gives.
  runbookUrl: ""
  grafanaUrl: ""
  hubUrl: ""
  # A rule file in place of the shipped rules: --set-file prometheusRule.rules=FILE, from `sandbox-exporter rules`.
  rules: ""

# An AlertmanagerConfig in each of these namespaces sends the alerts about its sandboxes to its team.
alertmanagerConfig:
  # They take on the labels that the cluster's Alertmanager selects on, and these.
  labels: {}
  namespaces: {}
  #  research:
  #    # A receiver as an AlertmanagerConfig writes it, without a name. Its secrets must be in that namespace.
  #    receiver: {slackConfigs: [{apiURL: {name: slack, key: url}}]}
  #    # For critical alerts. Without it, they go to the receiver.
  #    pager: {pagerdutyConfigs: [{routingKey: {name: pagerduty, key: key}}]}

# One ConfigMap for each dashboard, labelled for Grafana's dashboard sidecar.
dashboards:
  enabled: true
  # Empty: the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations:
    grafana_folder: Sandboxes
