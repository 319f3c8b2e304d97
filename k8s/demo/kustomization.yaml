# Two routers, PostgreSQL, Jaeger and five example experts, in plaintext behind network policies.
# Run make-secrets.sh first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: expert-router-demo
resources:
  - namespace.yaml
  - ../base
  - postgres.yaml
  - jaeger.yaml
  - experts/billing
  - experts/data
  - experts/documents
  - experts/security
  - experts/writer
components:
  - ../plaintext
secretGenerator:
  - {name: expert-router, envs: [secrets/router.env]}
  - {name: postgres, envs: [secrets/postgres.env]}
  - {name: expert-billing, envs: [secrets/billing.env]}
  - {name: expert-data, envs: [secrets/data.env]}
  - {name: expert-documents, envs: [secrets/documents.env]}
  - {name: expert-security, envs: [secrets/security.env]}
  - {name: expert-writer, envs: [secrets/writer.env]}
patches:
  - target: {kind: Deployment, name: expert-router}
    patch: |
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            containers:
              - name: main
                env:
                  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://jaeger:4317"}
                  # As a browser sees it, through kubectl port-forward.
                  - {name: EXPERT_ROUTER_JAEGER_URL, value: "http://localhost:16686"}
                resources:
                  requests: {cpu: 250m, memory: 512Mi}
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=expert}
    patch: |
      kind: Deployment
      metadata: {name: any}
      spec:
        replicas: 1  # The helpdesk keeps its tickets in memory.
        template:
          spec:
            containers:
              - name: main
                env:
                  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://jaeger:4317"}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/maxReplicas, value: 3}
  - target: {kind: NetworkPolicy, name: expert-router-store}
    patch: |
      - op: add
        path: /spec/egress/0/to
        value:
          - podSelector:
              matchLabels: {app.kubernetes.io/name: postgres}
