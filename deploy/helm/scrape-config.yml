# The chart's scrape jobs, for a Prometheus in the cluster that the Prometheus Operator does not manage.
scrape_configs:
  - job_name: sandbox-exporter
    scrape_interval: 10s
    authorization:
      # Mount the chart's secret here.
      credentials_file: /etc/prometheus/sandbox-exporter/token
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: app.kubernetes.io/name=sandbox-exporter}
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics}
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}
  - job_name: sandbox-hub
    authorization:
      credentials_file: /etc/prometheus/sandbox-exporter/token
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: app.kubernetes.io/name=sandbox-exporter-hub}
