# Probes come from the pod's own node, which policies always let in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: expert-router
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: expert-router}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: expert}
      ports: [{port: 50051}]
    # Callers, Prometheus and ingress controllers: a labelled pod here, or any pod of a labelled namespace.
    - from:
        - podSelector:
            matchLabels: {expert-router/client: "true"}
        - namespaceSelector:
            matchLabels: {expert-router/client: "true"}
      ports: [{port: 50051}, {port: 8050}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: expert}
      ports: [{port: 50061}]
---
# One for all experts. In their template, the label that an overlay adds would be added to the router's selector too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: experts
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: expert}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: expert-router}
      ports: [{port: 50061}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: expert-router}
      ports: [{port: 50051}]
---
# PostgreSQL may be anywhere. Add a `to` in your overlay.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: expert-router-store
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: expert-router}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: expert-router-dns-and-traces
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [expert-router, expert]}
  policyTypes: [Egress]
  egress:
    # To any address, as a node's DNS cache is not a pod.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - namespaceSelector: {}
      ports: [{port: 4317}, {port: 4318}]
