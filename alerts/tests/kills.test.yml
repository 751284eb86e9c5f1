rule_files: [../recording.rules.yml, ../alerting.rules.yml]
evaluation_interval: 10s
group_eval_order:
  - sandbox-exporter.counts
  - sandbox-exporter.ends
  - sandbox-exporter.workload-ratios
  - sandbox-exporter.oom
  - sandbox-exporter.workloads
  - sandbox-exporter.sandboxes
  - sandbox-exporter.exporters

tests:
  - name: a kill fires at once, names the sandbox and its node, and ends after five minutes
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x60
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 0+0x5 1+0x54
      - series: sandbox_ended{job="nodes", instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1", reason="OOMKilled"}
        values: _x6 1+0x11 stale
    alert_rule_test:
      - {eval_time: 50s, alertname: SandboxOOMKilled, exp_alerts: []}
      - eval_time: 1m
        alertname: SandboxOOMKilled
        exp_alerts:
          - exp_labels: {owner: ml, workload: swe, severity: warning, scope: workload}
            exp_annotations:
              summary: 1 sandbox in ml/swe OOM-killed in 5m
              description: The whole sandbox was ended for lack of memory. Look at sbx-1.
              command: sandbox-exporter sandboxes list --url 'http://n1:44772' --workload='swe' --reason OOMKilled
              runbook: docs/runbooks.md#sandboxoomkilled
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/#sandbox=sbx-1
      - {eval_time: 6m10s, alertname: SandboxOOMKilled, exp_alerts: []}

  - name: a new workload's first sandbox is born and killed between two scrapes
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: _x6 1+0x6
    promql_expr_test:
      - eval_time: 1m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 2m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: [{labels: '{}', value: 1}]

  - name: 200 kills on two nodes are one alert, and one burst does not page
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x240
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n2:44772"}
        values: -86400+0x240
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: _x6 1 50 120+0x232
      - series: sandbox_fleet_ended_total{job="nodes", instance="n2:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 0+0x6 80+0x233
    alert_rule_test:
      - eval_time: 2m
        alertname: SandboxOOMKilled
        exp_alerts:
          - exp_labels: {owner: ml, workload: swe, severity: warning, scope: workload}
            exp_annotations:
              summary: 200 sandboxes in ml/swe OOM-killed in 5m
              description: The whole sandbox was ended for lack of memory.
              command: sandbox-exporter sandboxes list --url 'http://n1:44772' --workload='swe' --reason OOMKilled; sandbox-exporter sandboxes list --url 'http://n2:44772' --workload='swe' --reason OOMKilled
              runbook: docs/runbooks.md#sandboxoomkilled
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/
    promql_expr_test:
      - eval_time: 40m
        expr: count by (alertname) (max_over_time(ALERTS[40m]))
        exp_samples: [{labels: '{alertname="SandboxOOMKilled"}', value: 1}]

  - name: a kill comes before the first scrape of a new exporter
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: _x6 55+0x6
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: _x6 1+0x6
    promql_expr_test:
      - eval_time: 2m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: [{labels: '{}', value: 1}]

  - name: a new Prometheus finds old kills, then sees a new one
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 7+0x9 8+0x2
    promql_expr_test:
      - eval_time: 1m30s
        expr: max_over_time(ALERTS{alertstate="firing"}[1m30s])
        exp_samples: []
      - eval_time: 2m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: [{labels: '{}', value: 1}]

  - name: an exporter restarts with no kill
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x5 stale 65+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 7+0x5 stale 0+0x12
    promql_expr_test:
      - eval_time: 3m
        expr: max_over_time(ALERTS{alertstate="firing"}[3m])
        exp_samples: []

  - name: after a restart, the count comes back to what it was
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x5 55+0x60
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 2+0x5 stale _x47 2+0x12
    promql_expr_test:
      - eval_time: 8m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: []
      - eval_time: 11m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: [{labels: '{}', value: 2}]

  - name: Prometheus and the exporter restart together, so the old series get no end
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x5 _x3 75+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 7+0x5
    promql_expr_test:
      - eval_time: 3m
        expr: max_over_time(ALERTS{alertstate="firing"}[3m])
        exp_samples: []

  - name: a target gains a label
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x5 stale
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 7+0x5 stale
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772", zone="a"}
        values: _x5 -86400+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", zone="a", reason="OOMKilled"}
        values: _x5 7+0x12
    promql_expr_test:
      - eval_time: 2m
        expr: max_over_time(ALERTS{alertstate="firing"}[2m])
        exp_samples: []

  - name: other ends are no kills
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 0+0x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="Exited"}
        values: 0+9x12
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="Failed"}
        values: 0+1x12
    promql_expr_test:
      - eval_time: 2m
        expr: max_over_time(ALERTS{alertstate="firing"}[2m])
        exp_samples: []

  - name: a child is killed and its sandbox lives
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x12
      - series: sandbox_fleet_oom_child_kills_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+0x5 2+0x6
      - series: sandbox_oom_kills_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 0+0x5 2+0x6
    alert_rule_test:
      - {eval_time: 50s, alertname: SandboxChildOOMKilled, exp_alerts: []}
      - eval_time: 1m
        alertname: SandboxChildOOMKilled
        exp_alerts:
          - exp_labels: {owner: ml, workload: swe, severity: warning, scope: workload}
            exp_annotations:
              summary: 2 processes in ml/swe OOM-killed in 5m
              description: The sandbox outlived the kill, so a command in it failed with 137 and its output is cut short. Look at sbx-1.
              command: sandbox-exporter sandboxes list --url 'http://n1:44772' --workload='swe'
              runbook: docs/runbooks.md#sandboxchildoomkilled
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/#sandbox=sbx-1
      - {eval_time: 1m, alertname: SandboxOOMKilled, exp_alerts: []}

  - name: a sandbox is found with kills from before the exporter
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: 0+0x12
      - series: sandbox_fleet_oom_child_kills_total{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: 0+0x12
      - series: sandbox_oom_kills_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", sandbox="sbx-1"}
        values: 3+0x12
    promql_expr_test:
      - eval_time: 2m
        expr: max_over_time(ALERTS{alertstate="firing"}[2m])
        exp_samples: []

  - name: a kill has no known sandbox
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x12
      - series: sandbox_fleet_oom_kills_total{job="nodes", instance="n1:44772", owner="default", workload="_unattributed"}
        values: _x6 1+0x6
    alert_rule_test:
      - eval_time: 1m
        alertname: SandboxOOMKillUnattributed
        exp_alerts:
          - exp_labels: {owner: default, workload: _unattributed, severity: warning, scope: workload}
            exp_annotations:
              summary: 1 OOM kill in 5m with no known sandbox
              description: A parent cgroup counted the kill, but the sandbox was removed before it could be read.
              command: sandbox-exporter sandboxes list --url 'http://n1:44772'
              runbook: docs/runbooks.md#sandboxoomkillunattributed
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=default&var-workload=_unattributed
              hub_url: http://localhost:44774/

  - name: a storm on the same node covers it
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x60
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: _x5 199+0x55
      - series: sandbox_fleet_oom_kills_total{job="nodes", instance="n1:44772", owner="default", workload="_unattributed"}
        values: _x6 1+0x54
    alert_rule_test:
      - {eval_time: 1m, alertname: SandboxOOMKillUnattributed, exp_alerts: []}
      - {eval_time: 5m55s, alertname: SandboxOOMKillUnattributed, exp_alerts: []}

  - name: kills that go on for five minutes page
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x60
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 0+1x60
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="Exited"}
        values: 0+9x60
      - series: sandbox_fleet_ended_by_cause_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", cause="memory_limit"}
        values: 0+1x60
    alert_rule_test:
      - {eval_time: 5m, alertname: SandboxWorkloadOOMShareHigh, exp_alerts: []}
      - eval_time: 5m10s
        alertname: SandboxWorkloadOOMShareHigh
        exp_alerts:
          - exp_labels: {owner: ml, workload: swe, severity: critical, scope: workload}
            exp_annotations:
              summary: 10% of the sandboxes that ended in ml/swe in 30m were OOM-killed (over 5%)
              description: 'Kills have gone on for 5m or more. 31 killed at the sandbox''s own limit: if a few tasks cause that, mend them, and otherwise raise the limit.'
              command: sandbox-exporter sandboxes list --url 'http://n1:44772' --workload='swe' --reason OOMKilled
              runbook: docs/runbooks.md#sandboxworkloadoomsharehigh
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/

  - name: a small share of kills does not page
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x60
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 0+1x60
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="Exited"}
        values: 0+24x60
    alert_rule_test:
      - {eval_time: 10m, alertname: SandboxWorkloadOOMShareHigh, exp_alerts: []}

  - name: two kills do not page, whatever their share
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x60
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 0 1+0x39 2+0x19
    alert_rule_test:
      - {eval_time: 10m, alertname: SandboxWorkloadOOMShareHigh, exp_alerts: []}

  - name: kills by the host lead to no higher limit
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x40
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 0+3x40
      - series: sandbox_fleet_ended_by_cause_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", cause="host_memory"}
        values: 0+1x40
      - series: sandbox_fleet_ended_by_cause_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", cause="memory_daemon"}
        values: 0+1x40
      - series: sandbox_fleet_ended_by_cause_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", cause="shared_memory_limit"}
        values: 0+1x40
    alert_rule_test:
      - eval_time: 6m
        alertname: SandboxWorkloadOOMShareHigh
        exp_alerts:
          - exp_labels: {owner: ml, workload: swe, severity: critical, scope: workload}
            exp_annotations:
              summary: 100% of the sandboxes that ended in ml/swe in 30m were OOM-killed (over 5%)
              description: 'Kills have gone on for 5m or more. 36 killed because the host ran out: run fewer sandboxes on the node, as a higher limit will not help. 36 killed by systemd-oomd: run fewer sandboxes on the node, as a higher limit will not help. 36 killed at a limit shared with others: run fewer sandboxes under it.'
              command: sandbox-exporter sandboxes list --url 'http://n1:44772' --workload='swe' --reason OOMKilled
              runbook: docs/runbooks.md#sandboxworkloadoomsharehigh
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/

  - name: a pod is killed, and its team learns the cause, node, process, peak and limit
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7"}
        values: -86400+0x12
      - series: sandbox_fleet_ended_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", reason="OOMKilled"}
        values: _x6 1+0x6
      - series: sandbox_fleet_ended_by_cause_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="memory_limit"}
        values: _x6 1+0x6
      - series: sandbox_fleet_last_kill_time_seconds{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="memory_limit", process="pytest"}
        values: _x6 55+0x6
      - series: sandbox_fleet_last_kill_peak_bytes{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe"}
        values: _x6 535822336+0x6
      - series: sandbox_fleet_last_kill_limit_bytes{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe"}
        values: _x6 536870912+0x6
      - series: sandbox_ended{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", sandbox="pod-1", reason="OOMKilled"}
        values: _x6 1+0x6
    alert_rule_test:
      - eval_time: 1m
        alertname: SandboxOOMKilled
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: team, owner: ml, workload: swe, severity: warning, scope: workload}
            exp_annotations:
              summary: 1 sandbox in ml/swe OOM-killed in 5m
              description: 'The whole sandbox was ended for lack of memory. 1 killed at the sandbox''s own limit: if a few tasks cause that, mend them, and otherwise raise the limit. The latest kill was on n7, of the process pytest, with a peak of 511MiB, under a limit of 512MiB. Look at pod-1.'
              command: kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='n7' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list --workload='swe' --reason OOMKilled
              runbook: docs/runbooks.md#sandboxoomkilled
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-cluster=eu&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/#sandbox=pod-1

  - name: the host's kills are the node's alert, and those at a limit are not
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7"}
        values: -86400+0x12
      - series: sandbox_fleet_oom_kills_by_cause_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="host_memory"}
        values: _x6 2+0x6
      - series: sandbox_fleet_oom_kills_by_cause_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="memory_limit"}
        values: _x6 9+0x6
      - series: sandbox_fleet_ended_by_cause_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="host_memory"}
        values: _x6 2+0x6
      - series: sandbox_fleet_ended_by_cause_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="memory_daemon"}
        values: _x6 1+0x6
    alert_rule_test:
      - eval_time: 1m
        alertname: SandboxHostOOMKills
        exp_alerts:
          - exp_labels: {cluster: eu, job: nodes, instance: "10.0.0.7:44772", node: n7, severity: warning, scope: exporter}
            exp_annotations:
              summary: The node n7 ran out of memory, which caused 3 kills in 5m
              description: The victims were under their own limits, so higher ones will not help. Limit the largest sandboxes, raise their requests, or run fewer on this node.
              command: sandbox-exporter top --url 'http://10.0.0.7:44772'
              runbook: docs/runbooks.md#sandboxhostoomkills
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-cluster=eu&var-instance=10.0.0.7%3A44772

  - name: evictions are announced, and deletions are not
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7"}
        values: -86400+0x12
      - series: sandbox_fleet_ended_by_cause_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="evicted_memory"}
        values: _x6 1+0x6
      - series: sandbox_fleet_ended_by_cause_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="evicted_disk"}
        values: _x6 1+0x6
      - series: sandbox_fleet_ended_by_cause_total{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", namespace="team", owner="ml", workload="swe", cause="deleted"}
        values: _x6 1+0x6
    alert_rule_test:
      - eval_time: 1m
        alertname: SandboxEvicted
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: team, owner: ml, workload: swe, severity: warning, scope: workload, node: n7}
            exp_annotations:
              summary: 2 sandboxes in ml/swe evicted from n7 in 5m
              description: 'Their work is lost, and each record has the reason that Kubernetes gave. Disk space ran short: write less, or ask for more ephemeral storage. A node ran short of memory: raise the request, not the limit.'
              command: kubectl exec $(kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter --field-selector spec.nodeName='n7' -o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}') -- sandbox-exporter sandboxes list --workload='swe' --reason Terminated
              runbook: docs/runbooks.md#sandboxevicted
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-cluster=eu&var-owner=ml&var-workload=swe
              hub_url: http://localhost:44774/

  - name: a workload goes and comes back with as many kills as before, once while Prometheus is blind
    interval: 10s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: -86400+0x23 stale _x5 -86400+0x6
      - series: sandbox_fleet_ended_total{job="nodes", instance="n1:44772", owner="ml", workload="swe", reason="OOMKilled"}
        values: 0+0x2 1+0x5 stale _x5 0+0x2 1+0x5 stale _x5 1+0x6
      - series: sandbox_fleet_generation{job="nodes", instance="n1:44772", owner="ml", workload="swe"}
        values: _x15 1+0x8 stale _x5 2+0x6
    promql_expr_test:
      - eval_time: 6m
        expr: sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{reason="OOMKilled"}[3h]))
        exp_samples: [{labels: '{}', value: 3}]
