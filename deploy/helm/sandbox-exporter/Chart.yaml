apiVersion: v2
name: sandbox-exporter
description: Metrics, records and alerts for every short-lived sandbox on every node
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [prometheus, exporter, sandbox, cgroup, oom]
