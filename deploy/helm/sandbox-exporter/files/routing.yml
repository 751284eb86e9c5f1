# Written by `make generate` from alerts/alertmanager/alertmanager.yml.
route:
  matchers:
  - name: scope
    matchType: =~
    value: sandbox|workload|owner|exporter
  - name: alertname
    matchType: =~
    value: Sandbox(OOMKilled|ChildOOMKilled|OOMKillUnattributed|QuotaNear|Evicted|Workload(OOMShareHigh|Throttled|ScaleUp|ScaleDown|Idle)|CPU(High|Throttled|ThrottledSeverely|FanOut|Starved)|Memory(High|HeadroomLow|Thrashing|Stalled|Unlimited)|PidsHigh|ForksRefused|DiskAlmostFull|Host(OOMKills|MemoryLow|DiskAlmostFull)|Exporter(Down|Absent|Missing|Unavailable|ScrapedTooSeldom|BlindToOOM|OverCap)|Exporter(RecordsFailing|DatabaseSetAside|RecordsSetAside|HubBacklog|ContainersNotFound|NameSourceDown))
  receiver: webhook
  groupBy:
  - alertname
  - cluster
  - namespace
  - owner
  - workload
  groupWait: 5s
  groupInterval: 5m
  repeatInterval: 4h
  routes:
  - matchers:
    - name: severity
      matchType: '='
      value: none
    receiver: nobody
  - matchers:
    - name: severity
      matchType: '='
      value: critical
    receiver: pager
  - matchers:
    - name: alertname
      matchType: '='
      value: SandboxEvicted
    groupWait: 30s
  - matchers:
    - name: scope
      matchType: '='
      value: workload
    groupInterval: 15s
  - matchers:
    - name: severity
      matchType: '='
      value: info
    groupBy:
    - severity
    - cluster
    - namespace
    - owner
    - workload
    groupWait: 20s
    groupInterval: 30m
    repeatInterval: 12h
inhibitRules:
- sourceMatch:
  - name: alertname
    matchType: '='
    value: SandboxWorkloadOOMShareHigh
  - name: scope
    matchType: '='
    value: workload
  targetMatch:
  - name: alertname
    matchType: =~
    value: Sandbox(OOMKilled|ChildOOMKilled|Memory(High|HeadroomLow|Thrashing))
  - name: scope
    matchType: =~
    value: workload|sandbox
  equal:
  - cluster
  - namespace
  - owner
  - workload
- sourceMatch:
  - name: alertname
    matchType: '='
    value: SandboxOOMKilled
  - name: scope
    matchType: '='
    value: workload
  targetMatch:
  - name: alertname
    matchType: =~
    value: Sandbox(ChildOOMKilled|Memory(High|HeadroomLow|Thrashing))
  - name: scope
    matchType: =~
    value: workload|sandbox
  equal:
  - cluster
  - namespace
  - owner
  - workload
- sourceMatch:
  - name: alertname
    matchType: '='
    value: SandboxWorkloadThrottled
  - name: scope
    matchType: '='
    value: workload
  targetMatch:
  - name: alertname
    matchType: =~
    value: SandboxCPU(High|Throttled|ThrottledSeverely|FanOut)
  - name: scope
    matchType: '='
    value: sandbox
  equal:
  - cluster
  - namespace
  - owner
  - workload
- sourceMatch:
  - name: alertname
    matchType: '='
    value: SandboxCPUThrottledSeverely
  - name: scope
    matchType: '='
    value: sandbox
  targetMatch:
  - name: alertname
    matchType: '='
    value: SandboxCPUThrottled
  - name: scope
    matchType: '='
    value: sandbox
  equal:
  - cluster
  - instance
  - owner
  - workload
  - sandbox
- sourceMatch:
  - name: alertname
    matchType: '='
    value: SandboxCPUThrottled
  - name: scope
    matchType: '='
    value: sandbox
  targetMatch:
  - name: alertname
    matchType: '='
    value: SandboxCPUHigh
  - name: scope
    matchType: '='
    value: sandbox
  equal:
  - cluster
  - instance
  - owner
  - workload
  - sandbox
- sourceMatch:
  - name: alertname
    matchType: '='
    value: SandboxForksRefused
  - name: scope
    matchType: '='
    value: sandbox
  targetMatch:
  - name: alertname
    matchType: '='
    value: SandboxPidsHigh
  - name: scope
    matchType: '='
    value: sandbox
  equal:
  - cluster
  - instance
  - owner
  - workload
  - sandbox
