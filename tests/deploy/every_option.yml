image:
  registry: images.example
  tag: "1"
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullSecrets: [{name: first}]
imagePullSecrets: [{name: second}]
global: {imagePullSecrets: [third]}
nameOverride: other
fullnameOverride: watcher
namespaceOverride: default
commonLabels: {team: platform, cost: 7}
extraManifests:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: "{{ .Release.Name }}-extra", labels: {team: platform, cost: "7"}}
select: {namespaces: [a, b], labels: {sandbox: true}, containers: [main], systemPods: true}
kernelLog: {enabled: true}
extraArgs: [--state-dir=/state/other]
extraEnv: [{name: TZ, value: UTC}]
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
serviceAccount: {name: reader, annotations: {audited: true}}
token: {existingSecret: read, adminSecret: admin}
tls: {existingSecret: tls}
records: {hostPath: ""}
priorityClassName: system-node-critical
updateStrategy: {type: OnDelete}
daemonsetAnnotations: {audited: true}
podLabels: {tier: 1}
podAnnotations: {audited: true}
seLinuxOptions: {type: spc_t}
podMonitor:
  additionalLabels: {shard: 2}
  scrapeTimeout: 8s
  relabelings: [{action: replace, targetLabel: cluster, replacement: east}]
  metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: process_.*}]
  podTargetLabels: [tier]
  sampleLimit: 2000000
prometheusRule:
  disabled: {SandboxCPUHigh: true, SandboxOOMKilled: false}
  autoscalingAlerts: true
  additionalRuleLabels: {team: platform}
  additionalRuleAnnotations: {channel: sandboxes}
alertmanagerConfig:
  namespaces:
    default:
      receiver: {slackConfigs: [{apiURL: {name: slack, key: url}}]}
      pager: {pagerdutyConfigs: [{routingKey: {name: pagerduty, key: key}}]}
dashboards: {namespace: monitoring}
hub:
  replicas: 2
  database: {existingSecret: database, key: uri}
  nodeToken: {existingSecret: node, sha256: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef}
  ingress:
    enabled: true
    ingressClassName: nginx
    hosts: [sandboxes.example]
    tls: [{hosts: [sandboxes.example], secretName: public}]
  allowFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]
  extraArgs: [--hub.node-timeout=10m]
  extraEnv: [{name: TZ, value: UTC}]
