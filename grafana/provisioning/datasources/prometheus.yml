apiVersion: 1
datasources:
  - name: Prometheus
    uid: sandbox-prometheus
    type: prometheus
    access: proxy
    # From Grafana's environment, such as http://127.0.0.1:9090.
    url: $PROMETHEUS_URL
    isDefault: true
    jsonData:
      # The scrape interval, from which Grafana works out $__rate_interval.
      timeInterval: 10s
