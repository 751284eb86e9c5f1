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
  - name: an exporter stays down for hours, whatever its job is called
    interval: 30s
    input_series:
      - series: up{job="nodes", instance="n1:44772"}
        values: 1+0x3 0+0x400
      - series: sandbox_exporter_build_info{job="nodes", instance="n1:44772", mode="node"}
        values: 1+0x3 stale
      - series: up{job="other", instance="db:9100"}
        values: 0+0x400
    alert_rule_test:
      - {eval_time: 4m, alertname: SandboxExporterDown, exp_alerts: []}
      - eval_time: 6m
        alertname: SandboxExporterDown
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 has failed every scrape for 3m
              description: Its sandboxes are not watched, and autoscaling will not scale down. If it answers the command, check Prometheus's token on the Targets page.
              command: curl -sS 'http://n1:44772/-/ready'
              runbook: docs/runbooks.md#sandboxexporterdown
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772
    promql_expr_test:
      - eval_time: 3h
        expr: count(ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]

  - name: a restart is quiet
    interval: 30s
    input_series:
      - series: up{job="nodes", instance="n1:44772"}
        values: 1+0x3 0+0x2 1+0x60
      - series: sandbox_exporter_build_info{job="nodes", instance="n1:44772", mode="node"}
        values: 1+0x3 stale _x2 1+0x60
    promql_expr_test:
      - eval_time: 30m
        expr: max_over_time(ALERTS{alertstate="firing"}[30m])
        exp_samples: []

  - name: a job with the exporter's name never came up
    interval: 30s
    input_series:
      - series: up{job="monitoring/sandbox-exporter", instance="n1:44772"}
        values: 0+0x12
    alert_rule_test:
      - eval_time: 4m
        alertname: SandboxExporterDown
        exp_alerts:
          - exp_labels: {job: monitoring/sandbox-exporter, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 has failed every scrape for 3m
              description: Its sandboxes are not watched, and autoscaling will not scale down. If it answers the command, check Prometheus's token on the Targets page.
              command: curl -sS 'http://n1:44772/-/ready'
              runbook: docs/runbooks.md#sandboxexporterdown
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: sidecars die with their sandboxes, one before its first scrape
    interval: 30s
    input_series:
      - series: up{job="monitoring/sandbox-exporter", instance="n1:44772"}
        values: 1+0x3 0+0x400
      - series: sandbox_exporter_build_info{job="monitoring/sandbox-exporter", instance="n1:44772", mode="sidecar"}
        values: 1+0x3 stale
      - series: up{job="monitoring/sandbox-exporter", instance="n2:44772"}
        values: _x8 0+0x396
    promql_expr_test:
      - eval_time: 3h
        expr: max_over_time(ALERTS{alertstate="firing"}[3h])
        exp_samples: []

  - name: all of a job's targets vanish
    interval: 30s
    input_series:
      - series: up{job="nodes", instance="n1:44772"}
        values: 1+0x3 stale
      - series: sandbox_exporter_build_info{job="nodes", instance="n1:44772", mode="node"}
        values: 1+0x3 stale
      - series: up{job="monitoring/sandbox-exporter", instance="n1:44772"}
        values: 1+0x3 stale
      - series: sandbox_exporter_build_info{job="monitoring/sandbox-exporter", instance="n1:44772", mode="sidecar"}
        values: 1+0x3 stale
    alert_rule_test:
      - eval_time: 8m
        alertname: SandboxExporterAbsent
        exp_alerts:
          - exp_labels: {job: nodes, severity: warning, scope: exporter}
            exp_annotations:
              summary: The job nodes has no targets; it had 1 in the last hour
              description: Service discovery no longer finds the exporters. If you removed them, this ends within an hour.
              command: kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter
              runbook: docs/runbooks.md#sandboxexporterabsent
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h
      - {eval_time: 1h5m, alertname: SandboxExporterAbsent, exp_alerts: []}

  - name: a target vanishes while its node runs sandboxes
    interval: 30s
    input_series:
      - series: up{job="nodes", instance="n1:44772", node="n1"}
        values: 1+0x3 stale
      - series: sandbox_exporter_build_info{job="nodes", instance="n1:44772", node="n1", mode="node"}
        values: 1+0x3 stale
      - series: sandbox_fleet_running{job="nodes", instance="n1:44772", node="n1", owner="ml", workload="swe"}
        values: 5+0x3 stale
      - series: up{job="nodes", instance="n2:44772"}
        values: 1+0x3 stale
      - series: sandbox_exporter_build_info{job="nodes", instance="n2:44772", mode="node"}
        values: 1+0x3 stale
      - series: sandbox_fleet_running{job="nodes", instance="n2:44772", owner="ml", workload="swe"}
        values: 5+0x3 stale
    alert_rule_test:
      - {eval_time: 4m30s, alertname: SandboxExporterMissing, exp_alerts: []}
      - eval_time: 5m
        alertname: SandboxExporterMissing
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", node: n1, severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter of n1 is no longer a target; it last answered 3m 30s ago
              description: Nothing shows that its node has gone, so its sandboxes may be running unwatched, and autoscaling will not scale down. Bring the exporter back, or record sandbox_node_gone for the node.
              command: curl -sS 'http://n1:44772/-/ready'
              runbook: docs/runbooks.md#sandboxexportermissing
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772
          - exp_labels: {job: nodes, instance: "n2:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter of n2:44772 is no longer a target; it last answered 3m 30s ago
              description: Nothing shows that its node has gone, so its sandboxes may be running unwatched, and autoscaling will not scale down. Bring the exporter back, or record sandbox_node_gone for the node.
              command: curl -sS 'http://n2:44772/-/ready'
              runbook: docs/runbooks.md#sandboxexportermissing
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n2%3A44772

  - name: an exporter's pod stays Pending, which a short rollout and another DaemonSet's pod do not match
    interval: 30s
    input_series:
      - series: kube_daemonset_status_number_unavailable{job="kube", namespace="monitoring", daemonset="sandbox-exporter"}
        values: 2+0x24
      - series: kube_daemonset_status_number_unavailable{job="kube", namespace="staging", daemonset="sandbox-exporter"}
        values: 0+0x12 2+0x11
      - series: kube_daemonset_status_number_unavailable{job="kube", namespace="kube-system", daemonset="kube-proxy"}
        values: 1+0x24
    alert_rule_test:
      - eval_time: 11m
        alertname: SandboxExporterUnavailable
        exp_alerts:
          - exp_labels: {namespace: monitoring, daemonset: sandbox-exporter, severity: warning, scope: exporter}
            exp_annotations:
              summary: The DaemonSet monitoring/sandbox-exporter has had nodes with no ready exporter for 10m; it has 2 now
              description: Their sandboxes are not watched, and autoscaling will not scale down. Look for a pod that is Pending.
              command: kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter -o wide
              runbook: docs/runbooks.md#sandboxexporterunavailable
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h

  - name: a node with no sandboxes leaves the cluster
    interval: 30s
    input_series:
      - series: up{job="nodes", instance="n1:44772"}
        values: 1+0x3 stale
      - series: sandbox_exporter_build_info{job="nodes", instance="n1:44772", mode="node"}
        values: 1+0x3 stale
      - series: up{job="nodes", instance="n2:44772"}
        values: 1+0x60
      - series: sandbox_exporter_build_info{job="nodes", instance="n2:44772", mode="node"}
        values: 1+0x60
    promql_expr_test:
      - eval_time: 30m
        expr: max_over_time(ALERTS{alertstate="firing"}[30m])
        exp_samples: []

  - name: a scrape each minute is too few
    interval: 30s
    input_series:
      - series: up{job="nodes", instance="n1:44772"}
        values: 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _ 1 _
      - series: sandbox_exporter_build_info{job="nodes", instance="n1:44772", mode="node"}
        values: 1+0x44
      - series: up{job="nodes", instance="n2:44772"}
        values: 1+0x44
      - series: sandbox_exporter_build_info{job="nodes", instance="n2:44772", mode="node"}
        values: 1+0x44
    alert_rule_test:
      - eval_time: 20m45s
        alertname: SandboxExporterScrapedTooSeldom
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 was scraped 10 times in 10m
              description: Rates need two scrapes in 1m, so the CPU alerts and autoscaling are blind. Set the job's scrape_interval to 10s.
              command: curl -sS 'http://n1:44772/-/ready'
              runbook: docs/runbooks.md#sandboxexporterscrapedtooseldom
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: blind to kills
    interval: 30s
    input_series:
      - series: sandbox_exporter_oom_blind_sandboxes{job="nodes", instance="n1:44772"}
        values: 4+0x20
      - series: sandbox_exporter_oom_blind_sandboxes{job="nodes", instance="n2:44772"}
        values: 0+0x20
    alert_rule_test:
      - eval_time: 3m
        alertname: SandboxExporterBlindToOOM
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 cannot see OOM kills in 4 sandboxes
              description: Their memory.events cannot be read. Enable the memory controller for them, and check the cgroup mount.
              command: 'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" ''http://n1:44772/metrics'' | grep ^sandbox_exporter_'
              runbook: docs/runbooks.md#sandboxexporterblindtooom
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: past a cap
    interval: 30s
    input_series:
      - series: sandbox_exporter_over_cap{job="nodes", instance="n1:44772", cap="sandboxes"}
        values: 12+0x20
      - series: sandbox_exporter_over_cap{job="nodes", instance="n2:44772", cap="sandboxes"}
        values: 0+0x20
    alert_rule_test:
      - eval_time: 3m
        alertname: SandboxExporterOverCap
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", cap: sandboxes, severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 is past caps.sandboxes, which affects 12 sandboxes
              description: They lack series of their own, though the fleet's totals count them. Raise that cap in the config file.
              command: 'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" ''http://n1:44772/metrics'' | grep ^sandbox_exporter_'
              runbook: docs/runbooks.md#sandboxexporterovercap
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: the pod watch is down
    interval: 30s
    input_series:
      - series: sandbox_exporter_name_source_up{job="nodes", instance="n1:44772", source="kubernetes"}
        values: 0+0x20
      - series: sandbox_exporter_name_source_up{job="nodes", instance="n2:44772", source="kubernetes"}
        values: 1+0x20
    alert_rule_test:
      - eval_time: 6m
        alertname: SandboxExporterNameSourceDown
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", source: kubernetes, severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 has not reached its kubernetes API for 5m
              description: Kills are still counted, but new sandboxes may lack their owner, workload and exit code.
              command: 'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" ''http://n1:44772/metrics'' | grep ^sandbox_exporter_'
              runbook: docs/runbooks.md#sandboxexporternamesourcedown
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: records fail, and not just once
    interval: 30s
    input_series:
      - series: sandbox_exporter_records_writable{job="nodes", instance="n1:44772"}
        values: 0+0x20
      - series: sandbox_exporter_record_write_errors_total{job="nodes", instance="n1:44772"}
        values: 0+0x4 6+0x15
      - series: sandbox_exporter_records_writable{job="nodes", instance="n2:44772"}
        values: 1 0 1+0x18
      - series: sandbox_exporter_record_write_errors_total{job="nodes", instance="n2:44772"}
        values: 0 1+0x19
    alert_rule_test:
      - eval_time: 3m
        alertname: SandboxExporterRecordsFailing
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 cannot write records; about 6 writes failed in 5m
              description: Metrics go on, but ended sandboxes may leave no record. Check the state folder's space and permissions.
              command: 'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" ''http://n1:44772/metrics'' | grep ^sandbox_exporter_'
              runbook: docs/runbooks.md#sandboxexporterrecordsfailing
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: a database was set aside at start-up, not long ago
    interval: 30s
    input_series:
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n1:44772"}
        values: 0+0x40
      - series: sandbox_exporter_databases_set_aside_total{job="nodes", instance="n1:44772"}
        values: 1+0x40
      - series: sandbox_exporter_start_time_seconds{job="nodes", instance="n2:44772"}
        values: -86400+0x40
      - series: sandbox_exporter_databases_set_aside_total{job="nodes", instance="n2:44772"}
        values: 1+0x40
    alert_rule_test:
      - eval_time: 1m
        alertname: SandboxExporterDatabaseSetAside
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 set aside a corrupt database (1 since it started)
              description: It started a new one. The older records are in the file that its log names, in the state folder.
              command: 'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" ''http://n1:44772/metrics'' | grep ^sandbox_exporter_'
              runbook: docs/runbooks.md#sandboxexporterdatabasesetaside
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772
      - {eval_time: 20m, alertname: SandboxExporterDatabaseSetAside, exp_alerts: []}

  - name: a node's disk is full, which its sidecars do not repeat
    interval: 30s
    input_series:
      - series: sandbox_exporter_build_info{job="nodes", instance="n1:44772", mode="node"}
        values: 1+0x20
      - series: sandbox_host_disk_size_bytes{job="nodes", instance="n1:44772"}
        values: 1000+0x20
      - series: sandbox_host_disk_available_bytes{job="nodes", instance="n1:44772"}
        values: 50+0x20
      - series: sandbox_exporter_build_info{job="nodes", instance="n2:44772", mode="node"}
        values: 1+0x20
      - series: sandbox_host_disk_size_bytes{job="nodes", instance="n2:44772"}
        values: 1000+0x20
      - series: sandbox_host_disk_available_bytes{job="nodes", instance="n2:44772"}
        values: 500+0x20
      - series: sandbox_exporter_build_info{job="monitoring/sandbox-exporter", instance="n1:44772", mode="sidecar"}
        values: 1+0x20
      - series: sandbox_host_disk_size_bytes{job="monitoring/sandbox-exporter", instance="n1:44772"}
        values: 1000+0x20
      - series: sandbox_host_disk_available_bytes{job="monitoring/sandbox-exporter", instance="n1:44772"}
        values: 50+0x20
    alert_rule_test:
      - eval_time: 6m
        alertname: SandboxHostDiskAlmostFull
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The disk at n1:44772 is 95% full (over 90%)
              description: Sandboxes that share it will fail to write. Prune images and ended containers.
              command: df -h /
              runbook: docs/runbooks.md#sandboxhostdiskalmostfull
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: a record was set aside lately, not long ago
    interval: 10s
    input_series:
      - series: sandbox_exporter_records_set_aside_total{job="nodes", instance="n1:44772"}
        values: 0+0x5 2+0x12
      - series: sandbox_exporter_records_set_aside_total{job="nodes", instance="n2:44772"}
        values: 5+0x18
    alert_rule_test:
      - eval_time: 2m
        alertname: SandboxExporterRecordsSetAside
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 set aside damaged records (2 since it started)
              description: They are left out of lists and reports, and the others still work. Check the node's disk.
              command: 'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" ''http://n1:44772/metrics'' | grep ^sandbox_exporter_'
              runbook: docs/runbooks.md#sandboxexporterrecordssetaside
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: a backlog that never falls, and one that drains
    interval: 10s
    input_series:
      - series: sandbox_exporter_hub_backlog_records{job="nodes", instance="n1:44772"}
        values: 0+1x100
      - series: sandbox_exporter_hub_backlog_records{job="nodes", instance="n2:44772"}
        values: 900-5x100
    alert_rule_test:
      - eval_time: 16m
        alertname: SandboxExporterHubBacklog
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 has 96 records that the hub has not taken
              description: The hub's view of this node is out of date. The records wait on the node, and its log says why.
              command: 'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" ''http://n1:44772/metrics'' | grep ^sandbox_exporter_'
              runbook: docs/runbooks.md#sandboxexporterhubbacklog
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: containers stay unfound, and not just while they start
    interval: 10s
    input_series:
      - series: sandbox_exporter_unfound_containers{job="nodes", instance="n1:44772"}
        values: 3+0x40
      - series: sandbox_exporter_unfound_containers{job="nodes", instance="n2:44772"}
        values: 0+0x30 1+0x9
    alert_rule_test:
      - eval_time: 6m
        alertname: SandboxExporterContainersNotFound
        exp_alerts:
          - exp_labels: {job: nodes, instance: "n1:44772", severity: warning, scope: exporter}
            exp_annotations:
              summary: The exporter at n1:44772 finds no cgroup for 3 running containers
              description: Their use and their OOM kills are not seen. Its log names them; check --discover and the cgroup mount.
              command: 'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" ''http://n1:44772/metrics'' | grep ^sandbox_exporter_'
              runbook: docs/runbooks.md#sandboxexportercontainersnotfound
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-instance=n1%3A44772

  - name: a node's memory is nearly gone
    interval: 30s
    input_series:
      - series: sandbox_exporter_build_info{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7", mode="node"}
        values: 1+0x10
      - series: sandbox_host_memory_size_bytes{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7"}
        values: 1000+0x10
      - series: sandbox_host_memory_available_bytes{cluster="eu", job="nodes", instance="10.0.0.7:44772", node="n7"}
        values: 50+0x10
    alert_rule_test:
      - eval_time: 3m
        alertname: SandboxHostMemoryLow
        exp_alerts:
          - exp_labels: {cluster: eu, job: nodes, instance: "10.0.0.7:44772", node: n7, severity: warning, scope: exporter}
            exp_annotations:
              summary: The node n7 has 95% of its memory in use, page cache aside (over 90%)
              description: Any of its sandboxes may soon stall, or be evicted or killed. Start no more there, and end the largest.
              command: sandbox-exporter top --url 'http://10.0.0.7:44772'
              runbook: docs/runbooks.md#sandboxhostmemorylow
              dashboard_url: http://localhost:3000/d/sandbox-fleet?from=now-1h&var-cluster=eu&var-instance=10.0.0.7%3A44772
