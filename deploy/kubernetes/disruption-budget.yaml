apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trio-agent
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: trio-agent}
