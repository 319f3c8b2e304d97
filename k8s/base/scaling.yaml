apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: expert-router
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: expert-router}
  minReplicas: 2
  # Each replica holds up to about 13 connections to PostgreSQL. Check max_connections before raising this.
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    # Callers take up to a connection's age to find a new replica. Until then more would not help.
    scaleUp:
      policies:
        - {type: Percent, value: 100, periodSeconds: 120}
    scaleDown:
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: expert-router
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: expert-router}
