# No Service: each pod registers its own address, and the router balances over them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: expert
  labels: {app.kubernetes.io/name: expert}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: expert}
  # The port opens just before the expert registers, and a refused one exits. Old pods stay until that is settled.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: expert}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The drain, and 10 s for last writes and traces. On SIGTERM an expert tells the router itself, so no preStop.
      terminationGracePeriodSeconds: 35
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
            matchLabels: {app.kubernetes.io/name: expert}
      containers:
        - name: main
          image: expert-router:0.1.0
          command: [python, /app/examples/helpdesk/billing.py]
          envFrom:
            - secretRef: {name: expert}  # EXPERT_ROUTER_TOKEN, and any secrets of the expert's own
          env:
            - {name: EXPERT_ROUTER_ADDRESS, value: "expert-router:50051"}
            - {name: EXPERT_ROUTER_EXPERT_LISTEN, value: "0.0.0.0:50061"}
            - name: EXPERT_ROUTER_EXPERT_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: EXPERT_ROUTER_EXPERT_DRAIN_SECONDS, value: "25"}
            - {name: EXPERT_ROUTER_TLS_CA, value: /etc/expert-router/tls/ca.crt}
            - {name: EXPERT_ROUTER_TLS_CERT, value: /etc/expert-router/tls/tls.crt}
            - {name: EXPERT_ROUTER_TLS_KEY, value: /etc/expert-router/tls/tls.key}
          ports:
            - {name: grpc, containerPort: 50061}
          # This only paces a rollout. What gets calls is decided by the lease and the router's breakers.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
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
          secret: {secretName: expert-tls, defaultMode: 0440}
