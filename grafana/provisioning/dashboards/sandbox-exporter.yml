apiVersion: 1
providers:
  - name: sandbox-exporter
    folder: Sandboxes
    type: file
    options:
      # Copy or mount grafana/dashboards/ here.
      path: /var/lib/grafana/dashboards/sandbox-exporter
