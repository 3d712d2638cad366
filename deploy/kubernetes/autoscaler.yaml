apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: trio-agent
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: trio-agent}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # Well below the load at which a worker refuses calls, so that new pods are there in time.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 45}
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 0
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
