# Scales the Deployment `sandbox-pool` on the workload `swe` of the owner `default`; put in your own three names.
# It needs prometheus-adapter with prometheus-adapter.values.yaml. See docs/autoscaling.md.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sandbox-pool
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: sandbox-pool
  minReplicas: 1
  maxReplicas: 50
  metrics:
    # Replicas = current replicas x value. While the metric is missing, they stay as they are.
    - type: External
      external:
        metric:
          name: sandbox_scale_factor
          selector:
            matchLabels: {owner: default, workload: swe}
        target:
          type: Value
          value: "1"
  behavior:
    # One step a minute, so that the factor shows the last step before the next.
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{type: Percent, value: 100, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 300
      policies: [{type: Percent, value: 25, periodSeconds: 60}]
