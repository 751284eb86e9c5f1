# A whole Prometheus config for one exporter on this machine: prometheus --config.file alerts/prometheus/prometheus.yml
rule_files:
  - ../recording.rules.yml
  - ../alerting.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: sandbox-exporter
    # The largest part of the time from an OOM kill to its notification.
    scrape_interval: 10s
    static_configs:
      - targets: ["127.0.0.1:44772"]
    # For an exporter with a token:
    # authorization:
    #   credentials_file: /etc/prometheus/sandbox-exporter.token
