rule_files: [../recording.rules.yml, ../alerting.rules.yml]
evaluation_interval: 30s
group_eval_order:
  - sandbox-exporter.counts
  - sandbox-exporter.ends
  - sandbox-exporter.workload-ratios
  - sandbox-exporter.oom
  - sandbox-exporter.workloads
  - sandbox-exporter.sandboxes
  - sandbox-exporter.exporters

tests:
  - name: CPU over 80% fires within a two-minute life
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+4.5x30
      - series: sandbox_cpu_capacity_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0.5+0x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="busy"}
        values: 0+7.9x30
      - series: sandbox_cpu_capacity_cores{sandbox="busy"}
        values: 1+0x30
    alert_rule_test:
      - {eval_time: 1m, alertname: SandboxCPUHigh, exp_alerts: []}
      - eval_time: 1m50s
        alertname: SandboxCPUHigh
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe uses 90% of its CPU (over 80%)
              description: It has little CPU to spare. That does no harm unless it is throttled too.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxcpuhigh
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1

  - name: throttling over 5%
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+9x30
      - series: sandbox_cpu_capacity_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1+0x30
      - series: sandbox_cpu_throttled_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+1x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="mild"}
        values: 0+9.6x30
      - series: sandbox_cpu_capacity_cores{sandbox="mild"}
        values: 1+0x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="mild"}
        values: 0+0.4x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="idle"}
        values: 0+0.001x30
      - series: sandbox_cpu_capacity_cores{sandbox="idle"}
        values: 1+0x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="idle"}
        values: 0+0.001x30
    alert_rule_test:
      - eval_time: 1m50s
        alertname: SandboxCPUThrottled
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe is throttled for 10% of its CPU time (over 5%)
              description: Its CPU limit holds it back. Raise the CPU limit, or cap threads first where the record has a cpu_fanout finding.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxcputhrottled
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1
      - {eval_time: 1m50s, alertname: SandboxCPUThrottledSeverely, exp_alerts: []}

  - name: throttling over 30%
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+6x30
      - series: sandbox_cpu_capacity_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1+0x30
      - series: sandbox_cpu_throttled_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+4x30
    alert_rule_test:
      - eval_time: 1m50s
        alertname: SandboxCPUThrottledSeverely
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe is throttled for 40% of its CPU time (over 30%)
              description: Its commands take far longer than they should, and may time out. Raise the CPU limit, or cap threads first where the record has a cpu_fanout finding.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxcputhrottledseverely
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1

  - name: a shared quota's throttling is weighed against all its use
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{sandbox="small"}
        values: 0+0.2x30
      - series: sandbox_cpu_capacity_cores{sandbox="small"}
        values: 1+0x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="small"}
        values: 0+0.4x30
      - series: sandbox_cpu_quota_usage_seconds_total{sandbox="small"}
        values: 0+9.6x30
    alert_rule_test:
      - {eval_time: 3m, alertname: SandboxCPUThrottled, exp_alerts: []}
      - {eval_time: 3m, alertname: SandboxCPUThrottledSeverely, exp_alerts: []}

  - name: a burst of 40 seconds is quiet
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{sandbox="burst"}
        values: 0+0x6 10+10x3 40+0x20
      - series: sandbox_cpu_capacity_cores{sandbox="burst"}
        values: 1+0x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="burst"}
        values: 0+0x6 70+70x3 280+0x20
      - series: sandbox_cpu_limit_cores{sandbox="burst"}
        values: 1+0x30
      - series: sandbox_cpu_visible_cores{sandbox="burst"}
        values: 8+0x30
      - series: sandbox_pressure_cpu_stalled_seconds_total{sandbox="burst"}
        values: 0+0x6 8+8x3 32+0x20
    promql_expr_test:
      - eval_time: 5m
        expr: max_over_time(ALERTS{alertstate="firing"}[5m])
        exp_samples: []

  - name: an ended sandbox's lingering series are quiet
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{sandbox="ended"}
        values: 0+10x5 50+0x12
      - series: sandbox_cpu_capacity_cores{sandbox="ended"}
        values: 1+0x5 stale
      - series: sandbox_cpu_throttled_seconds_total{sandbox="ended"}
        values: 0+70x5 350+0x12
      - series: sandbox_memory_limit_bytes{sandbox="ended"}
        values: 1000+0x30
    promql_expr_test:
      - eval_time: 3m
        expr: max_over_time(ALERTS{alertstate="firing"}[3m])
        exp_samples: []

  - name: fan-out needs more CPUs than the limit, and throttling
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+40x30
      - series: sandbox_cpu_capacity_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 4+0x30
      - series: sandbox_cpu_throttled_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+60x30
      - series: sandbox_cpu_limit_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 4+0x30
      - series: sandbox_cpu_visible_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 192+0x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="rounded"}
        values: 0+15x30
      - series: sandbox_cpu_capacity_cores{sandbox="rounded"}
        values: 1.5+0x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="rounded"}
        values: 0+5x30
      - series: sandbox_cpu_limit_cores{sandbox="rounded"}
        values: 1.5+0x30
      - series: sandbox_cpu_visible_cores{sandbox="rounded"}
        values: 2+0x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="calm"}
        values: 0+1x30
      - series: sandbox_cpu_capacity_cores{sandbox="calm"}
        values: 4+0x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="calm"}
        values: 0+0x30
      - series: sandbox_cpu_limit_cores{sandbox="calm"}
        values: 4+0x30
      - series: sandbox_cpu_visible_cores{sandbox="calm"}
        values: 192+0x30
    alert_rule_test:
      - eval_time: 1m50s
        alertname: SandboxCPUFanOut
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe is throttled and sees 192 CPUs, more than its limit
              description: It runs more tasks at once than its quota explains, as tools do that start a worker for each CPU. Run eval "$(sandbox-exporter env)" in the sandbox before them.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxcpufanout
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1

  - name: fan-out needs more tasks than the quota explains
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{sandbox="one-loop"}
        values: 0+5x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="one-loop"}
        values: 0+4.8x30
      - series: sandbox_cpu_capacity_cores{sandbox="one-loop"}
        values: 0.5+0x30
      - series: sandbox_cpu_limit_cores{sandbox="one-loop"}
        values: 0.5+0x30
      - series: sandbox_cpu_visible_cores{sandbox="one-loop"}
        values: 192+0x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="two-loops"}
        values: 0+5x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="two-loops"}
        values: 0+15x30
      - series: sandbox_cpu_capacity_cores{sandbox="two-loops"}
        values: 0.5+0x30
      - series: sandbox_cpu_limit_cores{sandbox="two-loops"}
        values: 0.5+0x30
      - series: sandbox_cpu_visible_cores{sandbox="two-loops"}
        values: 192+0x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="two-loops-under-1.5"}
        values: 0+15x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="two-loops-under-1.5"}
        values: 0+5x30
      - series: sandbox_cpu_capacity_cores{sandbox="two-loops-under-1.5"}
        values: 1.5+0x30
      - series: sandbox_cpu_limit_cores{sandbox="two-loops-under-1.5"}
        values: 1.5+0x30
      - series: sandbox_cpu_visible_cores{sandbox="two-loops-under-1.5"}
        values: 192+0x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="one-of-nine-sharing"}
        values: 0+1x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="one-of-nine-sharing"}
        values: 0+81x30
      - series: sandbox_cpu_capacity_cores{sandbox="one-of-nine-sharing"}
        values: 1+0x30
      - series: sandbox_cpu_limit_cores{sandbox="one-of-nine-sharing"}
        values: 1+0x30
      - series: sandbox_cpu_visible_cores{sandbox="one-of-nine-sharing"}
        values: 192+0x30
      - series: sandbox_cpu_quota_usage_seconds_total{sandbox="one-of-nine-sharing"}
        values: 0+10x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="eight-of-nine-sharing"}
        values: 0+9x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="eight-of-nine-sharing"}
        values: 0+81x30
      - series: sandbox_cpu_capacity_cores{sandbox="eight-of-nine-sharing"}
        values: 1+0x30
      - series: sandbox_cpu_limit_cores{sandbox="eight-of-nine-sharing"}
        values: 1+0x30
      - series: sandbox_cpu_visible_cores{sandbox="eight-of-nine-sharing"}
        values: 192+0x30
      - series: sandbox_cpu_quota_usage_seconds_total{sandbox="eight-of-nine-sharing"}
        values: 0+10x30
    promql_expr_test:
      - eval_time: 3m
        expr: count(ALERTS{alertname="SandboxCPUThrottled", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 5}]
      - eval_time: 3m
        expr: group by (sandbox) (max_over_time(ALERTS{alertname="SandboxCPUFanOut"}[3m]))
        exp_samples:
          - {labels: '{sandbox="two-loops"}', value: 1}
          - {labels: '{sandbox="eight-of-nine-sharing"}', value: 1}

  - name: starvation is waiting that neither the quota nor its own work explains
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+2x30
      - series: sandbox_cpu_capacity_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1+0x30
      - series: sandbox_pressure_cpu_stalled_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+6x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="throttled"}
        values: 0+2x30
      - series: sandbox_cpu_capacity_cores{sandbox="throttled"}
        values: 1+0x30
      - series: sandbox_cpu_throttled_seconds_total{sandbox="throttled"}
        values: 0+6x30
      - series: sandbox_pressure_cpu_stalled_seconds_total{sandbox="throttled"}
        values: 0+6x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="flat-out"}
        values: 0+8.5x30
      - series: sandbox_cpu_capacity_cores{sandbox="flat-out"}
        values: 1+0x30
      - series: sandbox_pressure_cpu_waiting_seconds_total{sandbox="flat-out"}
        values: 0+3x30
      - series: sandbox_cpu_usage_seconds_total{sandbox="idle"}
        values: 0+0.001x30
      - series: sandbox_cpu_capacity_cores{sandbox="idle"}
        values: 1+0x30
      - series: sandbox_pressure_cpu_stalled_seconds_total{sandbox="idle"}
        values: 0+0.01x30
    alert_rule_test:
      - eval_time: 1m50s
        alertname: SandboxCPUStarved
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe waits for a CPU 75% of the time while under its limit (over 25%)
              description: Its neighbours have the node's CPUs. Raise its CPU request, or run fewer sandboxes on the node.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxcpustarved
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1

  - name: memory over 90%, but not page cache or a sandbox with no limit
    interval: 10s
    input_series:
      - series: sandbox_memory_unreclaimable_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 996147200+0x30
      - series: sandbox_memory_limit_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1048576000+0x30
      - series: sandbox_memory_headroom_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 52428800+0x30
      - series: sandbox_memory_unreclaimable_bytes{sandbox="cache"}
        values: 104857600+0x30
      - series: sandbox_memory_limit_bytes{sandbox="cache"}
        values: 1048576000+0x30
      - series: sandbox_memory_headroom_bytes{sandbox="cache"}
        values: 943718400+0x30
      - series: sandbox_memory_usage_bytes{sandbox="cache"}
        values: 1048576000+0x30
      - series: sandbox_memory_working_set_bytes{sandbox="cache"}
        values: 1038090240+0x30
      - series: sandbox_memory_unreclaimable_bytes{sandbox="unlimited"}
        values: 9437184000+0x30
    alert_rule_test:
      - eval_time: 40s
        alertname: SandboxMemoryHigh
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe holds 95% of its memory limit, page cache aside
              description: The kernel cannot reclaim this memory, so an OOM kill is near.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxmemoryhigh
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1
      - {eval_time: 40s, alertname: SandboxMemoryHeadroomLow, exp_alerts: []}

  - name: siblings fill a shared limit
    interval: 10s
    input_series:
      - series: sandbox_memory_unreclaimable_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 104857600+0x30
      - series: sandbox_memory_limit_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 524288000+0x30
      - series: sandbox_memory_headroom_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 41943040+0x30
      - series: sandbox_memory_unreclaimable_bytes{sandbox="roomy"}
        values: 104857600+0x30
      - series: sandbox_memory_limit_bytes{sandbox="roomy"}
        values: 524288000+0x30
      - series: sandbox_memory_headroom_bytes{sandbox="roomy"}
        values: 62914560+0x30
    alert_rule_test:
      - eval_time: 40s
        alertname: SandboxMemoryHeadroomLow
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe has 40MiB of memory left (under 10% of its limit)
              description: Others have filled a limit that it shares, such as its pod's. The kernel may kill any of them.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxmemoryheadroomlow
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1
      - {eval_time: 40s, alertname: SandboxMemoryHigh, exp_alerts: []}

  - name: thrashing at the limit
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+3x30
      - series: sandbox_cpu_capacity_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1+0x30
      - series: sandbox_memory_refaulted_pages_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+9000x30
      - series: sandbox_pressure_memory_stalled_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+2x30
      - series: sandbox_memory_peak_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1047527424+0x30
      - series: sandbox_memory_limit_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1048576000+0x30
    alert_rule_test:
      - eval_time: 1m50s
        alertname: SandboxMemoryThrashing
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe is stalled on memory 40% of the time (over 10%)
              description: At its limit, the kernel evicts pages that it then has to read back. Use less memory, or raise the limit.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxmemorythrashing
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1

  - name: a name cannot start a line, steer a terminal or leave its quotes
    interval: 10s
    input_series:
      - series: sandbox_pids{instance="n1:44772", owner="ml", workload="swe", sandbox="a\n\u001b[2J'$(id)"}
        values: 95+0x30
      - series: sandbox_pids_limit{instance="n1:44772", owner="ml", workload="swe", sandbox="a\n\u001b[2J'$(id)"}
        values: 100+0x30
    alert_rule_test:
      - eval_time: 40s
        alertname: SandboxPidsHigh
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: "a\n\u001b[2J'$(id)", severity: info, scope: sandbox}
            exp_annotations:
              summary: a??[2J'$(id) in ml/swe has 95% of the processes and threads that it may have (over 90%)
              description: At the limit, fork fails. Look for leaked processes, or a thread for each of the host's CPUs.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'a??[2J'\''$(id)'
              runbook: docs/runbooks.md#sandboxpidshigh
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=a%3F%3F%5B2J%27%24%28id%29
              hub_url: http://localhost:44774/#sandbox=a%3F%3F%5B2J%27%24%28id%29

  - name: pids over 90%
    interval: 10s
    input_series:
      - series: sandbox_pids{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 95+0x30
      - series: sandbox_pids_limit{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 100+0x30
      - series: sandbox_pids{sandbox="few"}
        values: 90+0x30
      - series: sandbox_pids_limit{sandbox="few"}
        values: 100+0x30
      - series: sandbox_pids{sandbox="unlimited"}
        values: 5000+0x30
    alert_rule_test:
      - eval_time: 40s
        alertname: SandboxPidsHigh
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe has 95% of the processes and threads that it may have (over 90%)
              description: At the limit, fork fails. Look for leaked processes, or a thread for each of the host's CPUs.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxpidshigh
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1

  - name: forks are refused now, not long ago
    interval: 10s
    input_series:
      - series: sandbox_pids_refused_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+0x8 5+0x21
      - series: sandbox_pids_refused_total{sandbox="long-ago"}
        values: 9+0x30
    alert_rule_test:
      - eval_time: 1m45s
        alertname: SandboxForksRefused
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe was refused about 5 forks in 1m
              description: It ran into its limit on processes and threads, so commands in it have failed.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxforksrefused
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1
      - {eval_time: 3m, alertname: SandboxForksRefused, exp_alerts: []}

  - name: forks are refused before a sandbox is first scraped
    interval: 10s
    input_series:
      - series: sandbox_pids_refused_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: _x9 5+0x21
      - series: sandbox_start_time_seconds{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: _x9 85+0x21
    alert_rule_test:
      - {eval_time: 3m, alertname: SandboxForksRefused, exp_alerts: []}
    promql_expr_test:
      - eval_time: 1m30s
        expr: count(ALERTS)
        exp_samples: [{labels: '{}', value: 1}]

  - name: disk over 90%
    interval: 10s
    input_series:
      - series: sandbox_disk_size_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1000+0x30
      - series: sandbox_disk_available_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 50+0x30
      - series: sandbox_disk_size_bytes{sandbox="half"}
        values: 1000+0x30
      - series: sandbox_disk_available_bytes{sandbox="half"}
        values: 500+0x30
    alert_rule_test:
      - eval_time: 40s
        alertname: SandboxDiskAlmostFull
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe has filled 95% of its disk (over 90%)
              description: Writes will soon fail. Clear caches and build output, or give it a larger disk.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxdiskalmostfull
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1

  - name: stalled by memory.high
    interval: 10s
    input_series:
      - series: sandbox_cpu_usage_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+3x30
      - series: sandbox_cpu_capacity_cores{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1+0x30
      - series: sandbox_pressure_memory_stalled_seconds_total{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+7x30
      - series: sandbox_memory_usage_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 100+0x30
      - series: sandbox_memory_high_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 100+0x30
    alert_rule_test:
      - eval_time: 1m50s
        alertname: SandboxMemoryStalled
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe is stalled on memory 70% of the time (over 10%)
              description: The kernel slows it down past its memory.high, or it is swapping; its record says which. Nothing is killed, so it only runs slowly. Use less memory, or raise memory.high or the limit.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxmemorystalled
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1

  - name: no limit, and most of the host
    interval: 10s
    input_series:
      - series: sandbox_memory_unreclaimable_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 970+0x30
      - series: sandbox_memory_capacity_bytes{instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 1000+0x30
    alert_rule_test:
      - eval_time: 40s
        alertname: SandboxMemoryUnlimited
        exp_alerts:
          - exp_labels: {instance: "n1:44772", owner: ml, workload: swe, sandbox: sbx-1, severity: info, scope: sandbox}
            exp_annotations:
              summary: sbx-1 in ml/swe has no memory limit, and holds 97% of its host's (over 50%)
              description: Give it a memory limit. Otherwise the host runs out, and the kernel may kill its neighbours.
              command: sandbox-exporter sandboxes get --url 'http://n1:44772' -- 'sbx-1'
              runbook: docs/runbooks.md#sandboxmemoryunlimited
              dashboard_url: http://localhost:3000/d/sandbox-one?from=now-1h&var-sandbox=sbx-1
              hub_url: http://localhost:44774/#sandbox=sbx-1
