apiVersion: apps/v1
kind: Deployment
metadata:
  name: expert-router
  labels: {app.kubernetes.io/name: expert-router}
spec:
  # No replicas: the autoscaler owns that number, and each apply would reset it.
  selector:
    matchLabels: {app.kubernetes.io/name: expert-router}
  # Cluster DNS is cached for up to 30 s. Callers must be able to find a new replica before an old one goes.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: expert-router}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before stopping, the drain, and 15 s for last writes and traces.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: expert-router}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: expert-router}
      containers:
        - name: main
          image: expert-router:0.1.0
          args: [serve]
          env:
            - {name: EXPERT_ROUTER_LISTEN, value: "0.0.0.0:50051"}
            - {name: EXPERT_ROUTER_PROBE_LISTEN, value: "0.0.0.0:50052"}
            - {name: EXPERT_ROUTER_HTTP, value: "0.0.0.0:8050"}
            - {name: EXPERT_ROUTER_DRAIN_SECONDS, value: "25"}
            - {name: EXPERT_ROUTER_CONNECTION_AGE_SECONDS, value: "60"}
            - {name: EXPERT_ROUTER_TLS_CA, value: /etc/expert-router/tls/ca.crt}
            - {name: EXPERT_ROUTER_TLS_CERT, value: /etc/expert-router/tls/tls.crt}
            - {name: EXPERT_ROUTER_TLS_KEY, value: /etc/expert-router/tls/tls.key}
            # Experts advertise a pod address, which no certificate names.
            - {name: EXPERT_ROUTER_EXPERT_TLS_NAME, value: expert}
            - name: EXPERT_ROUTER_STORE
              valueFrom:
                secretKeyRef: {name: expert-router, key: EXPERT_ROUTER_STORE}
            - name: EXPERT_ROUTER_CREDENTIALS
              valueFrom:
                secretKeyRef: {name: expert-router, key: EXPERT_ROUTER_CREDENTIALS}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: probe, containerPort: 50052}
            - {name: http, containerPort: 8050}
          # The port opens once the store is migrated and the known experts can be routed to.
          startupProbe:
            grpc: {port: 50052}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          # A draining router fails this too, so it takes longer to fail than the grace period lasts.
          # A TCP check would pass on a router whose event loop is stuck.
          livenessProbe:
            grpc: {port: 50052}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Serves on while the pod is taken out of its Services.
            preStop:
              sleep: {seconds: 5}
          resources:
            # A replica is one event loop, so it fills about one core. A CPU limit would only add pauses.
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/expert-router/tls, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
        - name: tls
          secret: {secretName: expert-router-tls, defaultMode: 0440}
