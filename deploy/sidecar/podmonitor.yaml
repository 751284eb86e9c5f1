# Scrapes every sidecar in this namespace. Add the labels that your Prometheus selects on, such as `release`.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sandbox-exporter-sidecar
spec:
  selector:
    matchLabels:
      sandbox-exporter/sidecar: "true"
  podMetricsEndpoints:
    - port: metrics
      interval: 10s
      authorization:
        credentials: {name: sandbox-exporter-sidecar, key: token}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # These would name the exporter's own container, and displace the sandbox's on sandbox_info.
        - {action: labeldrop, regex: namespace|pod|container|endpoint}
