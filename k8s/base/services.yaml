# Headless, so that a gRPC client learns every replica and balances calls. A cluster IP balances only connections.
apiVersion: v1
kind: Service
metadata:
  name: expert-router
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: expert-router}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
# The dashboard, the HTTP API and /metrics.
apiVersion: v1
kind: Service
metadata:
  name: expert-router-http
spec:
  selector: {app.kubernetes.io/name: expert-router}
  ports:
    - {name: web, port: 8050, targetPort: http}
