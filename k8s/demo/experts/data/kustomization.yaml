apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../expert]
nameSuffix: -data
labels:
  - {pairs: {app.kubernetes.io/instance: data}, includeSelectors: true}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/command, value: [python, /app/examples/office/data.py]}
      - {op: replace, path: /spec/template/spec/containers/0/envFrom/0/secretRef/name, value: expert-data}
