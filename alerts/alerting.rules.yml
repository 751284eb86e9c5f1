# Written by `sandbox-exporter rules`. To change a threshold, set it in the config file and run that again.
# Links begin with http://localhost:3000 (Grafana) and http://localhost:44774 (the hub), unless you gave your own.
# Replace those as plain text, and `runbook: docs/runbooks.md` with `runbook_url: YOUR_COPY`.
groups:
- name: sandbox-exporter.oom
  interval: 5s
  rules:
  - alert: SandboxOOMKilled
    expr: sum by (cluster, namespace, owner, workload) (sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[5m]))
    labels:
      severity: warning
      scope: workload
    annotations:
      summary: |-
        {{ printf "%.0f" $value }} sandbox{{ if gt $value 1.0 }}es{{ end }} in {{ printf "%s/%s" $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} OOM-killed in 5m
      description: |-
        The whole sandbox was ended for lack of memory.{{ range printf `sum by (cause) (sum_over_time(instance_workload:sandbox_fleet_ended_by_cause:new{cluster=%q,namespace=%q,owner=%q,workload=%q}[5m]))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "cause" }}{{ if eq .Labels.cause "memory_limit" }} {{ printf "%.0f" .Value }} killed at the sandbox's own limit: if a few tasks cause that, mend them, and otherwise raise the limit.{{ end }}{{ if eq .Labels.cause "shared_memory_limit" }} {{ printf "%.0f" .Value }} killed at a limit shared with others: run fewer sandboxes under it.{{ end }}{{ if eq .Labels.cause "host_memory" }} {{ printf "%.0f" .Value }} killed because the host ran out: run fewer sandboxes on the node, as a higher limit will not help.{{ end }}{{ if eq .Labels.cause "memory_daemon" }} {{ printf "%.0f" .Value }} killed by systemd-oomd: run fewer sandboxes on the node, as a higher limit will not help.{{ end }}{{ end }}{{ range printf `topk(1, sandbox_fleet_last_kill_time_seconds{cluster=%q,namespace=%q,owner=%q,workload=%q})` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }} The latest kill was on {{ or .Labels.node .Labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ with .Labels.process }}, of the process {{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ end }}{{ range printf `sandbox_fleet_last_kill_peak_bytes{cluster=%q,namespace=%q,owner=%q,workload=%q,instance=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload .Labels.instance | query }}, with a peak of {{ .Value | humanize1024 }}B{{ end }}{{ range printf `sandbox_fleet_last_kill_limit_bytes{cluster=%q,namespace=%q,owner=%q,workload=%q,instance=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload .Labels.instance | query }}, under a limit of {{ .Value | humanize1024 }}B{{ end }}.{{ end }}{{ with printf `topk(3, last_over_time(sandbox_ended{cluster=%q,namespace=%q,owner=%q,workload=%q,reason="OOMKilled"}[5m]))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "sandbox" }} Look at {{ range $n, $box := . }}{{ if $n }}, {{ end }}{{ $box.Labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ end }}.{{ end }}
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (sum_over_time(instance_workload:sandbox_fleet_ended:new{cluster=%q,namespace=%q,owner=%q,workload=%q,reason="OOMKilled"}[5m])))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }} --reason OOMKilled{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }} --reason OOMKilled{{ end }}
      runbook: docs/runbooks.md#sandboxoomkilled
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/{{ range printf `topk(1, last_over_time(sandbox_ended{cluster=%q,namespace=%q,owner=%q,workload=%q,reason="OOMKilled"}[5m]))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }}#sandbox={{ .Labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxChildOOMKilled
    expr: sum by (cluster, namespace, owner, workload) (sum_over_time(instance_workload:sandbox_fleet_oom_child_kills:new{workload!="_unattributed"}[5m]))
    labels:
      severity: warning
      scope: workload
    annotations:
      summary: |-
        {{ printf "%.0f" $value }} process{{ if gt $value 1.0 }}es{{ end }} in {{ printf "%s/%s" $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} OOM-killed in 5m
      description: |-
        The sandbox outlived the kill, so a command in it failed with 137 and its output is cut short.{{ range printf `sum by (cause) (sum_over_time(instance_workload:sandbox_fleet_oom_kills_by_cause:new{cluster=%q,namespace=%q,owner=%q,workload=%q}[5m]))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "cause" }}{{ if eq .Labels.cause "memory_limit" }} {{ printf "%.0f" .Value }} killed at the sandbox's own limit: if a few tasks cause that, mend them, and otherwise raise the limit.{{ end }}{{ if eq .Labels.cause "shared_memory_limit" }} {{ printf "%.0f" .Value }} killed at a limit shared with others: run fewer sandboxes under it.{{ end }}{{ if eq .Labels.cause "host_memory" }} {{ printf "%.0f" .Value }} killed because the host ran out: run fewer sandboxes on the node, as a higher limit will not help.{{ end }}{{ if eq .Labels.cause "memory_daemon" }} {{ printf "%.0f" .Value }} killed by systemd-oomd: run fewer sandboxes on the node, as a higher limit will not help.{{ end }}{{ end }}{{ range printf `topk(1, sandbox_fleet_last_kill_time_seconds{cluster=%q,namespace=%q,owner=%q,workload=%q})` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }} The latest kill was on {{ or .Labels.node .Labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ with .Labels.process }}, of the process {{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ end }}{{ range printf `sandbox_fleet_last_kill_peak_bytes{cluster=%q,namespace=%q,owner=%q,workload=%q,instance=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload .Labels.instance | query }}, with a peak of {{ .Value | humanize1024 }}B{{ end }}{{ range printf `sandbox_fleet_last_kill_limit_bytes{cluster=%q,namespace=%q,owner=%q,workload=%q,instance=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload .Labels.instance | query }}, under a limit of {{ .Value | humanize1024 }}B{{ end }}.{{ end }}{{ with printf `topk(3, last_over_time(sandbox_oom_kills_total{cluster=%q,namespace=%q,owner=%q,workload=%q}[5m]) > 0)` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "sandbox" }} Look at {{ range $n, $box := . }}{{ if $n }}, {{ end }}{{ $box.Labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ end }}.{{ end }}
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (sum_over_time(instance_workload:sandbox_fleet_oom_child_kills:new{cluster=%q,namespace=%q,owner=%q,workload=%q}[5m])))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}
      runbook: docs/runbooks.md#sandboxchildoomkilled
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/{{ range printf `topk(1, last_over_time(sandbox_oom_kills_total{cluster=%q,namespace=%q,owner=%q,workload=%q}[5m]) > 0)` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }}#sandbox={{ .Labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxOOMKillUnattributed
    expr: |-
      sum by (cluster, namespace, owner, workload) (
        sum_over_time(instance_workload:sandbox_fleet_oom_kills:new{workload="_unattributed"}[5m])
        unless on (cluster, job, instance) sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[10m])
      )
    labels:
      severity: warning
      scope: workload
    annotations:
      summary: |-
        {{ printf "%.0f" $value }} OOM kill{{ if gt $value 1.0 }}s{{ end }} in 5m with no known sandbox
      description: A parent cgroup counted the kill, but the sandbox was removed before it could be read.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (sum_over_time(instance_workload:sandbox_fleet_oom_kills:new{cluster=%q,namespace=%q,owner=%q,workload=%q}[5m])))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}
      runbook: docs/runbooks.md#sandboxoomkillunattributed
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: http://localhost:44774/
- name: sandbox-exporter.workloads
  interval: 15s
  rules:
  - alert: SandboxWorkloadOOMShareHigh
    expr: |-
      (sum by (cluster, namespace, owner, workload) (sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[30m])) >= 3)
      / sum by (cluster, namespace, owner, workload) (sum_over_time(instance_workload:sandbox_fleet_ended:new[30m]))
      > 0.05
      and max_over_time(workload:sandbox_oom_end:timestamp_seconds[30m]) - min_over_time(workload:sandbox_oom_end:timestamp_seconds[30m]) >= 300
    labels:
      severity: critical
      scope: workload
    annotations:
      summary: |-
        {{ $value | humanizePercentage }} of the sandboxes that ended in {{ printf "%s/%s" $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} in 30m were OOM-killed (over 5%)
      description: |-
        Kills have gone on for 5m or more.{{ range printf `sum by (cause) (sum_over_time(instance_workload:sandbox_fleet_ended_by_cause:new{cluster=%q,namespace=%q,owner=%q,workload=%q}[30m]))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "cause" }}{{ if eq .Labels.cause "memory_limit" }} {{ printf "%.0f" .Value }} killed at the sandbox's own limit: if a few tasks cause that, mend them, and otherwise raise the limit.{{ end }}{{ if eq .Labels.cause "shared_memory_limit" }} {{ printf "%.0f" .Value }} killed at a limit shared with others: run fewer sandboxes under it.{{ end }}{{ if eq .Labels.cause "host_memory" }} {{ printf "%.0f" .Value }} killed because the host ran out: run fewer sandboxes on the node, as a higher limit will not help.{{ end }}{{ if eq .Labels.cause "memory_daemon" }} {{ printf "%.0f" .Value }} killed by systemd-oomd: run fewer sandboxes on the node, as a higher limit will not help.{{ end }}{{ end }}{{ range printf `topk(1, sandbox_fleet_last_kill_time_seconds{cluster=%q,namespace=%q,owner=%q,workload=%q})` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }} The latest kill was on {{ or .Labels.node .Labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ with .Labels.process }}, of the process {{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ end }}{{ range printf `sandbox_fleet_last_kill_peak_bytes{cluster=%q,namespace=%q,owner=%q,workload=%q,instance=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload .Labels.instance | query }}, with a peak of {{ .Value | humanize1024 }}B{{ end }}{{ range printf `sandbox_fleet_last_kill_limit_bytes{cluster=%q,namespace=%q,owner=%q,workload=%q,instance=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload .Labels.instance | query }}, under a limit of {{ .Value | humanize1024 }}B{{ end }}.{{ end }}
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (sum_over_time(instance_workload:sandbox_fleet_ended:new{cluster=%q,namespace=%q,owner=%q,workload=%q,reason="OOMKilled"}[30m])))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }} --reason OOMKilled{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }} --reason OOMKilled{{ end }}
      runbook: docs/runbooks.md#sandboxworkloadoomsharehigh
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: http://localhost:44774/
  - alert: SandboxEvicted
    expr: sum by (cluster, namespace, owner, workload, node) (sum_over_time(instance_workload:sandbox_fleet_ended_by_cause:new{cause=~"evicted.*"}[5m]))
    labels:
      severity: warning
      scope: workload
    annotations:
      summary: |-
        {{ printf "%.0f" $value }} sandbox{{ if gt $value 1.0 }}es{{ end }} in {{ printf "%s/%s" $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} evicted{{ with $labels.node }} from {{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ end }} in 5m
      description: |-
        Their work is lost, and each record has the reason that Kubernetes gave.{{ range printf `sum by (cause) (sum_over_time(instance_workload:sandbox_fleet_ended_by_cause:new{cluster=%q,namespace=%q,owner=%q,workload=%q,cause=~"evicted.*"}[5m]))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "cause" }}{{ if eq .Labels.cause "evicted_memory" }} A node ran short of memory: raise the request, not the limit.{{ else if eq .Labels.cause "evicted_disk" }} Disk space ran short: write less, or ask for more ephemeral storage.{{ end }}{{ end }}
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (sum_over_time(instance_workload:sandbox_fleet_ended_by_cause:new{cluster=%q,namespace=%q,owner=%q,workload=%q,cause=~"evicted.*"}[5m])))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }} --reason Terminated{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }} --reason Terminated{{ end }}
      runbook: docs/runbooks.md#sandboxevicted
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: http://localhost:44774/
  - alert: SandboxWorkloadIdle
    expr: sum by (cluster, namespace, owner, workload) (sandbox_fleet_findings{finding="idle"})
    for: 5m
    labels:
      severity: warning
      scope: workload
    annotations:
      summary: |-
        {{ printf "%.0f" $value }} sandbox{{ if gt $value 1.0 }}es{{ end }} in {{ printf "%s/%s" $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} left idle
      description: They hold their memory and their requests, and do no work. End them if they were forgotten.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (sandbox_fleet_findings{cluster=%q,namespace=%q,owner=%q,workload=%q,finding="idle"}))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }} --phase running{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }} --phase running{{ end }}
      runbook: docs/runbooks.md#sandboxworkloadidle
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: http://localhost:44774/
  - alert: SandboxWorkloadThrottled
    expr: workload:sandbox_cpu_throttled:ratio > 0.3
    for: 10m
    labels:
      severity: warning
      scope: workload
    annotations:
      summary: |-
        {{ printf "%s/%s" $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is throttled for {{ $value | humanizePercentage }} of its CPU time (over 30%)
      description: |-
        This counts all its sandboxes, however short their lives. Raise the CPU limit, or cap threads first where the record has a cpu_fanout finding.{{ with printf `topk(3, sandbox:sandbox_cpu_throttled:ratio{cluster=%q,namespace=%q,owner=%q,workload=%q})` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "sandbox" }} Look at {{ range $n, $box := . }}{{ if $n }}, {{ end }}{{ $box.Labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}{{ end }}.{{ end }}
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (rate(sandbox_fleet_cpu_throttled_seconds_total{cluster=%q,namespace=%q,owner=%q,workload=%q}[5m]) > 0))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}
      runbook: docs/runbooks.md#sandboxworkloadthrottled
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: http://localhost:44774/
  - alert: SandboxWorkloadScaleUp
    expr: workload:sandbox_scale:factor > 1
    for: 1m
    labels:
      severity: none
      scope: workload
    annotations:
      summary: |-
        {{ printf "%s/%s" $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} needs {{ printf "%.2f" $value }} times its capacity: CPU {{ with printf `workload:sandbox_cpu_used:ratio{cluster=%q,namespace=%q,owner=%q,workload=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }}{{ . | first | value | humanizePercentage }}{{ else }}unknown{{ end }}, memory {{ with printf `workload:sandbox_memory_used:ratio{cluster=%q,namespace=%q,owner=%q,workload=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }}{{ . | first | value | humanizePercentage }}{{ else }}unknown{{ end }}
      description: CPU is over 70% or memory is over 80%.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (sandbox_fleet_running{cluster=%q,namespace=%q,owner=%q,workload=%q} > 0))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}
      runbook: docs/runbooks.md#sandboxworkloadscaleup
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: http://localhost:44774/
  - alert: SandboxWorkloadScaleDown
    expr: workload:sandbox_scale:factor < 1
    for: 5m
    labels:
      severity: none
      scope: workload
    annotations:
      summary: |-
        {{ printf "%s/%s" $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} needs {{ printf "%.2f" $value }} times its capacity: CPU {{ with printf `workload:sandbox_cpu_used:ratio{cluster=%q,namespace=%q,owner=%q,workload=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }}{{ . | first | value | humanizePercentage }}{{ else }}unknown{{ end }}, memory {{ with printf `workload:sandbox_memory_used:ratio{cluster=%q,namespace=%q,owner=%q,workload=%q}` $labels.cluster $labels.namespace $labels.owner $labels.workload | query }}{{ . | first | value | humanizePercentage }}{{ else }}unknown{{ end }}
      description: CPU is under 30% and memory is under 40%.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ range $n, $node := printf `topk(3, sum by (instance, node, namespace) (sandbox_fleet_running{cluster=%q,namespace=%q,owner=%q,workload=%q} > 0))` $labels.cluster $labels.namespace $labels.owner $labels.workload | query | sortByLabel "instance" }}{{ if $n }}; {{ end }}{{ if and $node.Labels.node $node.Labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $node.Labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list{{ else }}sandbox-exporter sandboxes list --url 'http://{{ $node.Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}{{ else }}sandbox-exporter sandboxes list --url 'http://localhost:44774'{{ if not (match "^_(other|unattributed)$" $labels.workload) }} --workload='{{ $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}{{ end }}
      runbook: docs/runbooks.md#sandboxworkloadscaledown
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.workload }}&var-workload={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: http://localhost:44774/
  - alert: SandboxQuotaNear
    expr: |-
      group by (cluster, namespace, owner, resource) (instance_owner:sandbox_quota_used:sum > 0)
      * on (cluster, owner, resource) group_left ()
      (owner:sandbox_quota_used:sum and owner:sandbox_quota_used:sum * 100 >= owner:sandbox_quota:max * 90)
    for: 1m
    labels:
      severity: warning
      scope: owner
    annotations:
      summary: |-
        {{ $labels.owner | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} uses {{ if eq $labels.resource "memory" }}{{ $value | humanize1024 }}B{{ else }}{{ $value | printf "%.6g" }}{{ end }} of its {{ $labels.resource }} quota of {{ with printf `owner:sandbox_quota:max{cluster=%q,owner=%q,resource=%q}` $labels.cluster $labels.owner $labels.resource | query }}{{ if eq $labels.resource "memory" }}{{ . | first | value | humanize1024 }}B{{ else }}{{ . | first | value | printf "%.6g" }}{{ end }}{{ end }} (90% or more)
      description: This is the sum over running sandboxes on all nodes. The exporter does not enforce quotas.
      command: |-
        sandbox-exporter top{{ range printf `topk(1, sum by (instance) (sandbox_fleet_running{cluster=%q,owner=%q}))` $labels.cluster $labels.owner | query }} --url 'http://{{ .Labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }}
      runbook: docs/runbooks.md#sandboxquotanear
      dashboard_url: |-
        http://localhost:3000/d/sandbox-scaling?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.owner }}&var-owner={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: http://localhost:44774/
- name: sandbox-exporter.sandboxes
  interval: 30s
  rules:
  - record: sandbox:sandbox_cpu_usage_seconds:rate
    expr: rate(sandbox_cpu_usage_seconds_total[1m]) and sandbox_cpu_capacity_cores
  - record: sandbox:sandbox_cpu_used:ratio
    expr: sandbox:sandbox_cpu_usage_seconds:rate / (sandbox_cpu_capacity_cores > 0)
  - record: sandbox:sandbox_cpu_throttled:ratio
    expr: |-
      1 / (1 + (rate(sandbox_cpu_quota_usage_seconds_total[1m]) and sandbox:sandbox_cpu_usage_seconds:rate or sandbox:sandbox_cpu_usage_seconds:rate) / (rate(sandbox_cpu_throttled_seconds_total[1m]) > 0.01))
      and irate(sandbox_cpu_throttled_seconds_total[1m]) > 0
  - record: sandbox:sandbox_memory_used:ratio
    expr: sandbox_memory_unreclaimable_bytes / ((sandbox_memory_limit_bytes or sandbox_memory_capacity_bytes and on (cluster, job, instance, sandbox) sandbox_info{source="psutil"}) > 0)
  - alert: SandboxCPUHigh
    expr: sandbox:sandbox_cpu_used:ratio > 0.8
    for: 30s
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} uses {{ $value | humanizePercentage }} of its CPU (over 80%)
      description: It has little CPU to spare. That does no harm unless it is throttled too.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxcpuhigh
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxCPUThrottled
    expr: sandbox:sandbox_cpu_throttled:ratio > 0.05
    for: 1m
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is throttled for {{ $value | humanizePercentage }} of its CPU time (over 5%)
      description: Its CPU limit holds it back. Raise the CPU limit, or cap threads first where the record has a cpu_fanout finding.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxcputhrottled
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxCPUThrottledSeverely
    expr: sandbox:sandbox_cpu_throttled:ratio > 0.3
    for: 1m
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is throttled for {{ $value | humanizePercentage }} of its CPU time (over 30%)
      description: Its commands take far longer than they should, and may time out. Raise the CPU limit, or cap threads first where the record has a cpu_fanout finding.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxcputhrottledseverely
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxCPUFanOut
    expr: |-
      sandbox_cpu_visible_cores > ceil(sandbox_cpu_limit_cores)
      and sandbox:sandbox_cpu_throttled:ratio > 0.05
      and (sandbox_cpu_limit_cores * sandbox:sandbox_cpu_usage_seconds:rate / rate(sandbox_cpu_quota_usage_seconds_total[1m]) or sandbox_cpu_limit_cores) / (1 - sandbox:sandbox_cpu_throttled:ratio) > 1.2 * ceil(sandbox_cpu_limit_cores)
    for: 1m
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is throttled and sees {{ printf "%.0f" $value }} CPUs, more than its limit
      description: It runs more tasks at once than its quota explains, as tools do that start a worker for each CPU. Run eval "$(sandbox-exporter env)" in the sandbox before them.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxcpufanout
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxCPUStarved
    expr: |-
      1 / (1 + sandbox:sandbox_cpu_usage_seconds:rate / (((rate(sandbox_pressure_cpu_stalled_seconds_total[1m]) > 0 or rate(sandbox_pressure_cpu_waiting_seconds_total[1m])) - (rate(sandbox_cpu_throttled_seconds_total[1m]) * (clamp_max(sandbox:sandbox_cpu_usage_seconds:rate / (rate(sandbox_cpu_quota_usage_seconds_total[1m]) > 0), 1) or 1 + 0 * sandbox:sandbox_cpu_usage_seconds:rate) or 0 * sandbox:sandbox_cpu_usage_seconds:rate) - (rate(sandbox_cpu_throttled_elsewhere_seconds_total[1m]) or 0 * sandbox:sandbox_cpu_usage_seconds:rate)) > 0.05)) > 0.25
      and (
        irate(sandbox_pressure_cpu_stalled_seconds_total[1m]) > 0
        or irate(sandbox_pressure_cpu_waiting_seconds_total[1m]) > 0 and sandbox:sandbox_cpu_used:ratio < 0.8
      )
      unless on (cluster, job, instance, sandbox) sandbox_info{source="psutil"}
      unless sandbox:sandbox_cpu_throttled:ratio > 0.05
    for: 1m
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} waits for a CPU {{ $value | humanizePercentage }} of the time while under its limit (over 25%)
      description: Its neighbours have the node's CPUs. Raise its CPU request, or run fewer sandboxes on the node.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxcpustarved
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxMemoryHigh
    expr: |-
      (
                    sandbox:sandbox_memory_used:ratio > 0.9
                    or sandbox:sandbox_memory_used:ratio > 0.8 and sandbox_memory_peak_bytes > 0.9 * (sandbox_memory_limit_bytes or sandbox_memory_capacity_bytes and on (cluster, job, instance, sandbox) sandbox_info{source="psutil"})
                    and ignoring (event) increase(sandbox_memory_events_total{event="max"}[1m]) >= 10
                  )
    for: 30s
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} holds {{ $value | humanizePercentage }} of its memory limit, page cache aside
      description: The kernel cannot reclaim this memory, so an OOM kill is near.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxmemoryhigh
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxMemoryHeadroomLow
    expr: |-
      sandbox_memory_headroom_bytes < 0.1 * sandbox_memory_limit_bytes
      unless (
        sandbox:sandbox_memory_used:ratio > 0.9
        or sandbox:sandbox_memory_used:ratio > 0.8 and sandbox_memory_peak_bytes > 0.9 * (sandbox_memory_limit_bytes or sandbox_memory_capacity_bytes and on (cluster, job, instance, sandbox) sandbox_info{source="psutil"})
        and ignoring (event) increase(sandbox_memory_events_total{event="max"}[1m]) >= 10
      )
    for: 30s
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has {{ $value | humanize1024 }}B of memory left (under 10% of its limit)
      description: Others have filled a limit that it shares, such as its pod's. The kernel may kill any of them.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxmemoryheadroomlow
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxMemoryThrashing
    expr: |-
      1 / (1 + sandbox:sandbox_cpu_usage_seconds:rate / (rate(sandbox_pressure_memory_stalled_seconds_total[1m]) > 0.05)) > 0.1
      and irate(sandbox_pressure_memory_stalled_seconds_total[1m]) > 0
      and sandbox_memory_peak_bytes > 0.9 * (sandbox_memory_limit_bytes or sandbox_memory_capacity_bytes and on (cluster, job, instance, sandbox) sandbox_info{source="psutil"})
      and (
        4096 * increase(sandbox_memory_refaulted_pages_total[1m]) > (sandbox_memory_limit_bytes or sandbox_memory_capacity_bytes and on (cluster, job, instance, sandbox) sandbox_info{source="psutil"}) / 10
        or sandbox:sandbox_memory_used:ratio > 0.5
      )
    for: 1m
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is stalled on memory {{ $value | humanizePercentage }} of the time (over 10%)
      description: At its limit, the kernel evicts pages that it then has to read back. Use less memory, or raise the limit.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxmemorythrashing
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxMemoryStalled
    expr: |-
      1 / (1 + sandbox:sandbox_cpu_usage_seconds:rate / (rate(sandbox_pressure_memory_stalled_seconds_total[1m]) > 0.05)) > 0.1
      and irate(sandbox_pressure_memory_stalled_seconds_total[1m]) > 0
      and (
        max_over_time(sandbox_memory_swap_bytes[1m]) > 0
        or sandbox_memory_usage_bytes > 0.9 * sandbox_memory_high_bytes
        or sandbox_memory_high_bytes and ignoring (event) increase(sandbox_memory_events_total{event="high"}[1m]) > 0
      )
    for: 1m
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is stalled on memory {{ $value | humanizePercentage }} of the time (over 10%)
      description: The kernel slows it down past its memory.high, or it is swapping; its record says which. Nothing is killed, so it only runs slowly. Use less memory, or raise memory.high or the limit.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxmemorystalled
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxMemoryUnlimited
    expr: |-
      sandbox_memory_unreclaimable_bytes / (sandbox_memory_capacity_bytes > 0)
      > 0.5
      unless (sandbox_memory_limit_bytes or sandbox_memory_capacity_bytes and on (cluster, job, instance, sandbox) sandbox_info{source="psutil"})
    for: 30s
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has no memory limit, and holds {{ $value | humanizePercentage }} of its host's (over 50%)
      description: Give it a memory limit. Otherwise the host runs out, and the kernel may kill its neighbours.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxmemoryunlimited
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxPidsHigh
    expr: sandbox_pids / (sandbox_pids_limit > 0) > 0.9
    for: 30s
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has {{ $value | humanizePercentage }} of the processes and threads that it may have (over 90%)
      description: At the limit, fork fails. Look for leaked processes, or a thread for each of the host's CPUs.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxpidshigh
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxForksRefused
    expr: |-
      sandbox_pids_refused_total > 0 and sandbox_start_time_seconds > time() - 60
      or (sandbox_pids_refused_total > 0 unless sandbox_pids_refused_total offset 1m)
      and on (cluster, job, instance, node, namespace, owner, workload) sandbox_fleet_findings{finding="pids_exhausted"}
      or ceil(increase(sandbox_pids_refused_total[1m]) > 0)
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} was refused about {{ printf "%.0f" $value }} forks in 1m
      description: It ran into its limit on processes and threads, so commands in it have failed.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxforksrefused
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
  - alert: SandboxDiskAlmostFull
    expr: 1 - sandbox_disk_available_bytes / (sandbox_disk_size_bytes > 0) > 0.9
    for: 30s
    labels:
      severity: info
      scope: sandbox
    annotations:
      summary: |-
        {{ printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has filled {{ $value | humanizePercentage }} of its disk (over 90%)
      description: Writes will soon fail. Clear caches and build output, or give it a larger disk.
      command: |-
        {{ if match "//localhost:" "http://localhost:44774" }}{{ if and $labels.node $labels.namespace }}kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='{{ $labels.node | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes get{{ else }}sandbox-exporter sandboxes get --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'{{ end }} -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ else }}sandbox-exporter sandboxes get --url 'http://localhost:44774' -- '{{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll "'" `'\''` }}'{{ end }}
      runbook: docs/runbooks.md#sandboxdiskalmostfull
      dashboard_url: |-
        http://localhost:3000/d/sandbox-one?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.sandbox }}&var-sandbox={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
      hub_url: |-
        http://localhost:44774/#sandbox={{ $labels.sandbox | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}
- name: sandbox-exporter.exporters
  interval: 30s
  rules:
  - alert: SandboxExporterDown
    expr: |-
      up == 0 and on (cluster, job, instance) instance:sandbox_exporter_known:info{mode!="sidecar"}
      or
      up{job=~"(?i).*sandbox[-_]exporter.*"} == 0 unless on (cluster, job) instance:sandbox_exporter_known:info{mode="sidecar"}
    for: 3m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has failed every scrape for 3m
      description: Its sandboxes are not watched, and autoscaling will not scale down. If it answers the command, check Prometheus's token on the Targets page.
      command: |-
        curl -sS 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/-/ready'
      runbook: docs/runbooks.md#sandboxexporterdown
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterAbsent
    expr: count by (cluster, job) (present_over_time(instance:sandbox_exporter_known:info{mode!="sidecar"}[1h])) unless on (cluster, job) up
    for: 5m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The job {{ $labels.job | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has no targets; it had {{ printf "%.0f" $value }} in the last hour
      description: Service discovery no longer finds the exporters. If you removed them, this ends within an hour.
      command: kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter
      runbook: docs/runbooks.md#sandboxexporterabsent
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterMissing
    expr: time() - (instance:sandbox_exporter_last_seen:timestamp_seconds > 0 unless on (cluster, job, instance, node) (sandbox_exporter_build_info{mode!="sidecar"} or up == 0) unless instance:sandbox_exporter_gone:timestamp_seconds)
    for: 3m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter of {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is no longer a target; it last answered {{ $value | humanizeDuration }} ago
      description: Nothing shows that its node has gone, so its sandboxes may be running unwatched, and autoscaling will not scale down. Bring the exporter back, or record sandbox_node_gone for the node.
      command: |-
        curl -sS 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/-/ready'
      runbook: docs/runbooks.md#sandboxexportermissing
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterUnavailable
    expr: max by (cluster, namespace, daemonset) (kube_daemonset_status_number_unavailable{daemonset=~".*sandbox-exporter.*"}) > 0
    for: 10m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The DaemonSet {{ $labels.namespace | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }}/{{ $labels.daemonset | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has had nodes with no ready exporter for 10m; it has {{ printf "%.0f" $value }} now
      description: Their sandboxes are not watched, and autoscaling will not scale down. Look for a pod that is Pending.
      command: kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter -o wide
      runbook: docs/runbooks.md#sandboxexporterunavailable
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterScrapedTooSeldom
    expr: |-
      count_over_time(up[10m]) < 15
      and on (cluster, job, instance) sandbox_exporter_build_info offset 10m
    for: 10m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} was scraped {{ printf "%.0f" $value }} times in 10m
      description: Rates need two scrapes in 1m, so the CPU alerts and autoscaling are blind. Set the job's scrape_interval to 10s.
      command: |-
        curl -sS 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/-/ready'
      runbook: docs/runbooks.md#sandboxexporterscrapedtooseldom
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterBlindToOOM
    expr: sandbox_exporter_oom_blind_sandboxes > 0
    for: 2m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} cannot see OOM kills in {{ printf "%.0f" $value }} sandboxes
      description: Their memory.events cannot be read. Enable the memory controller for them, and check the cgroup mount.
      command: |-
        curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/metrics' | grep ^sandbox_exporter_
      runbook: docs/runbooks.md#sandboxexporterblindtooom
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterOverCap
    expr: sandbox_exporter_over_cap > 0
    for: 2m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is past caps.{{ $labels.cap }}, which affects {{ printf "%.0f" $value }} sandboxes
      description: They lack series of their own, though the fleet's totals count them. Raise that cap in the config file.
      command: |-
        curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/metrics' | grep ^sandbox_exporter_
      runbook: docs/runbooks.md#sandboxexporterovercap
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterRecordsFailing
    expr: |-
      ceil(increase(sandbox_exporter_record_write_errors_total[5m]))
      and sandbox_exporter_records_writable == 0
      or sandbox_exporter_records_writable == 0
    for: 2m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} cannot write records; about {{ printf "%.0f" $value }} writes failed in 5m
      description: Metrics go on, but ended sandboxes may leave no record. Check the state folder's space and permissions.
      command: |-
        curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/metrics' | grep ^sandbox_exporter_
      runbook: docs/runbooks.md#sandboxexporterrecordsfailing
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterDatabaseSetAside
    expr: |-
      sandbox_exporter_databases_set_aside_total > 0
      and (time() - sandbox_exporter_start_time_seconds < 900 or increase(sandbox_exporter_databases_set_aside_total[15m]) > 0)
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} set aside a corrupt database ({{ printf "%.0f" $value }} since it started)
      description: It started a new one. The older records are in the file that its log names, in the state folder.
      command: |-
        curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/metrics' | grep ^sandbox_exporter_
      runbook: docs/runbooks.md#sandboxexporterdatabasesetaside
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterRecordsSetAside
    expr: |-
      sandbox_exporter_records_set_aside_total > 0
      and (time() - sandbox_exporter_start_time_seconds < 900 or increase(sandbox_exporter_records_set_aside_total[15m]) > 0)
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} set aside damaged records ({{ printf "%.0f" $value }} since it started)
      description: They are left out of lists and reports, and the others still work. Check the node's disk.
      command: |-
        curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/metrics' | grep ^sandbox_exporter_
      runbook: docs/runbooks.md#sandboxexporterrecordssetaside
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterHubBacklog
    expr: sandbox_exporter_hub_backlog_records > 0 and sandbox_exporter_hub_backlog_records >= sandbox_exporter_hub_backlog_records offset 5m
    for: 10m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has {{ printf "%.0f" $value }} records that the hub has not taken
      description: The hub's view of this node is out of date. The records wait on the node, and its log says why.
      command: |-
        curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/metrics' | grep ^sandbox_exporter_
      runbook: docs/runbooks.md#sandboxexporterhubbacklog
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterContainersNotFound
    expr: sandbox_exporter_unfound_containers > 0
    for: 5m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} finds no cgroup for {{ printf "%.0f" $value }} running containers
      description: Their use and their OOM kills are not seen. Its log names them; check --discover and the cgroup mount.
      command: |-
        curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/metrics' | grep ^sandbox_exporter_
      runbook: docs/runbooks.md#sandboxexportercontainersnotfound
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxExporterNameSourceDown
    expr: sandbox_exporter_name_source_up == 0
    for: 5m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The exporter at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has not reached its {{ $labels.source }} API for 5m
      description: Kills are still counted, but new sandboxes may lack their owner, workload and exit code.
      command: |-
        curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}/metrics' | grep ^sandbox_exporter_
      runbook: docs/runbooks.md#sandboxexporternamesourcedown
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxHostOOMKills
    expr: |-
      sum by (cluster, job, instance, node) (
        sum_over_time(instance_workload:sandbox_fleet_oom_kills_by_cause:new{cause="host_memory"}[5m])
        or sum_over_time(instance_workload:sandbox_fleet_ended_by_cause:new{cause="memory_daemon"}[5m])
      )
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The node {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} ran out of memory, which caused {{ printf "%.0f" $value }} kill{{ if gt $value 1.0 }}s{{ end }} in 5m
      description: The victims were under their own limits, so higher ones will not help. Limit the largest sandboxes, raise their requests, or run fewer on this node.
      command: |-
        sandbox-exporter top --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'
      runbook: docs/runbooks.md#sandboxhostoomkills
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxHostMemoryLow
    expr: |-
      1 - sandbox_host_memory_available_bytes / (sandbox_host_memory_size_bytes > 0) > 0.9
      and on (cluster, job, instance) instance:sandbox_exporter_known:info{mode!="sidecar"}
    for: 2m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The node {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} has {{ $value | humanizePercentage }} of its memory in use, page cache aside (over 90%)
      description: Any of its sandboxes may soon stall, or be evicted or killed. Start no more there, and end the largest.
      command: |-
        sandbox-exporter top --url 'http://{{ $labels.instance | reReplaceAll `[^\w.:/\[\]-]` "?" }}'
      runbook: docs/runbooks.md#sandboxhostmemorylow
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
  - alert: SandboxHostDiskAlmostFull
    expr: |-
      1 - sandbox_host_disk_available_bytes / (sandbox_host_disk_size_bytes > 0) > 0.9
      and on (cluster, job, instance) instance:sandbox_exporter_known:info{mode!="sidecar"}
    for: 5m
    labels:
      severity: warning
      scope: exporter
    annotations:
      summary: |-
        The disk at {{ or $labels.node $labels.instance | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" }} is {{ $value | humanizePercentage }} full (over 90%)
      description: Sandboxes that share it will fail to write. Prune images and ended containers.
      command: df -h /
      runbook: docs/runbooks.md#sandboxhostdiskalmostfull
      dashboard_url: |-
        http://localhost:3000/d/sandbox-fleet?from=now-1h{{ with $labels.cluster }}&var-cluster={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}{{ with $labels.instance }}&var-instance={{ . | reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?" | reReplaceAll `"` "?" | urlquery }}{{ end }}
