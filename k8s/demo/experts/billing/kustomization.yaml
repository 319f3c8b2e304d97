apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../expert]
nameSuffix: -billing
labels:
  - {pairs: {app.kubernetes.io/instance: billing}, includeSelectors: true}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/command, value: [python, /app/examples/helpdesk/billing.py]}
      - {op: replace, path: /spec/template/spec/containers/0/envFrom/0/secretRef/name, value: expert-billing}
