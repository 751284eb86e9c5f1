apiVersion: v2
name: sandbox-exporter
description: Metrics, records and alerts for every short-lived sandbox on every node
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [prometheus, exporter, sandbox, cgroup, oom]
