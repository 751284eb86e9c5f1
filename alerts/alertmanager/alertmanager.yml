# As shipped, every notification goes to a webhook on this machine. For Slack or email, fill in that receiver
# below, and name it in place of `webhook` (warnings and digests) or `pager` (pages).
# To add this to an Alertmanager that you already run, see "In your own Alertmanager" in docs/alerts.md.
templates:
  - templates/*.tmpl

route:
  # These settings are only for alerts that are not the exporter's.
  receiver: webhook
  group_by: [alertname, owner, workload]
  group_wait: 5s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # The exporter's route, which inherits nothing. It names each alert, because yours may begin with "Sandbox" too.
    - matchers:
        - scope=~"sandbox|workload|owner|exporter"
        - "alertname=~\"Sandbox(\
          OOMKilled|ChildOOMKilled|OOMKillUnattributed|QuotaNear|Evicted|\
          Workload(OOMShareHigh|Throttled|ScaleUp|ScaleDown|Idle)|\
          CPU(High|Throttled|ThrottledSeverely|FanOut|Starved)|Memory(High|HeadroomLow|Thrashing|Stalled|Unlimited)|\
          PidsHigh|ForksRefused|DiskAlmostFull|Host(OOMKills|MemoryLow|DiskAlmostFull)|\
          Exporter(Down|Absent|Missing|Unavailable|ScrapedTooSeldom|BlindToOOM|OverCap)|\
          Exporter(RecordsFailing|DatabaseSetAside|RecordsSetAside|HubBacklog|ContainersNotFound|NameSourceDown))\""
      receiver: webhook
      group_by: [alertname, cluster, namespace, owner, workload]
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 4h
      routes:
        # Advice for autoscalers and dashboards.
        - matchers: ['severity="none"']
          receiver: nobody
        - matchers: ['severity="critical"']
          receiver: pager
        # These have one alert for each node.
        - matchers: ['alertname="SandboxEvicted"']
          group_wait: 30s
        # Each of these groups is one alert, so a short interval adds no notifications. It closes the group soon
        # after the alert ends, and the next kill is then news again.
        - matchers: ['scope="workload"']
          group_interval: 15s
        # One digest for each workload, however many of its sandboxes come and go.
        - matchers: ['severity="info"']
          group_by: [severity, cluster, namespace, owner, workload]
          group_wait: 20s
          group_interval: 30m
          repeat_interval: 12h

inhibit_rules:
  # The worse news about a workload's memory covers the lesser.
  - source_matchers: ['alertname="SandboxWorkloadOOMShareHigh"', 'scope="workload"']
    target_matchers:
      - alertname=~"Sandbox(OOMKilled|ChildOOMKilled|Memory(High|HeadroomLow|Thrashing))"
      - scope=~"workload|sandbox"
    equal: [cluster, namespace, owner, workload]
  - source_matchers: ['alertname="SandboxOOMKilled"', 'scope="workload"']
    target_matchers:
      - alertname=~"Sandbox(ChildOOMKilled|Memory(High|HeadroomLow|Thrashing))"
      - scope=~"workload|sandbox"
    equal: [cluster, namespace, owner, workload]
  # So does a throttled workload for its sandboxes, and a sandbox's worse CPU alert for its milder ones.
  - source_matchers: ['alertname="SandboxWorkloadThrottled"', 'scope="workload"']
    target_matchers: ['alertname=~"SandboxCPU(High|Throttled|ThrottledSeverely|FanOut)"', 'scope="sandbox"']
    equal: [cluster, namespace, owner, workload]
  - source_matchers: ['alertname="SandboxCPUThrottledSeverely"', 'scope="sandbox"']
    target_matchers: ['alertname="SandboxCPUThrottled"', 'scope="sandbox"']
    equal: [cluster, instance, owner, workload, sandbox]
  - source_matchers: ['alertname="SandboxCPUThrottled"', 'scope="sandbox"']
    target_matchers: ['alertname="SandboxCPUHigh"', 'scope="sandbox"']
    equal: [cluster, instance, owner, workload, sandbox]
  - source_matchers: ['alertname="SandboxForksRefused"', 'scope="sandbox"']
    target_matchers: ['alertname="SandboxPidsHigh"', 'scope="sandbox"']
    equal: [cluster, instance, owner, workload, sandbox]

receivers:
  - name: nobody

  # A kill does not resolve: it only grows old. Only pages say when they are over.
  - name: webhook
    webhook_configs:
      - url: http://127.0.0.1:44780/
        send_resolved: false
        max_alerts: 20

  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:44780/
        send_resolved: true
        max_alerts: 20

  - name: slack
    slack_configs:
      - api_url_file: /etc/alertmanager/slack-url
        color: '{{ template "sandbox.slack.color" . }}'
        title: '{{ template "sandbox.slack.title" . }}'
        fallback: '{{ template "sandbox.slack.title" . }}'
        text: '{{ template "sandbox.slack.text" . }}'
        # Not the text, or a sandbox's name could format the message.
        mrkdwn_in: [pretext]

  - name: email
    email_configs:
      - to: root@localhost
        from: alertmanager@localhost
        smarthost: 127.0.0.1:25
        # Turn this on for any mail server that is not on this machine.
        require_tls: false
        headers:
          Subject: '{{ template "sandbox.title" . }}'
        text: '{{ template "sandbox.email.text" . }}'
        html: '{{ template "sandbox.email.html" . }}'
