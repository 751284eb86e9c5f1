# Scales the Deployment `sandbox-pool` on the workload `swe` of the owner `default`. Put in your own three names,
# and the address of a Prometheus that has loaded the recording rules. See docs/autoscaling.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: sandbox-pool
spec:
  scaleTargetRef:
    name: sandbox-pool
  # With no sandbox there is nothing to measure, so this trigger could never scale up from 0.
  minReplicaCount: 1
  maxReplicaCount: 50
  # No `fallback`: while the query fails, the replicas stay as they are.
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # One step a minute, so that the factor shows the last step before the next.
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Percent, value: 100, periodSeconds: 60}]
        scaleDown:
          stabilizationWindowSeconds: 300
          policies: [{type: Percent, value: 25, periodSeconds: 60}]
  triggers:
    - type: prometheus
      # Replicas = current replicas x value / threshold.
      metricType: Value
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: max(workload:sandbox_scale:factor{owner="default", workload="swe"})
        threshold: "1"
        # An empty answer is an error. By default KEDA would read it as 0 and scale down.
        ignoreNullValues: "false"
