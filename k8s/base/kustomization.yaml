# The router, under TLS. docs/kubernetes.md lists the Secrets that it refers to.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - services.yaml
  - scaling.yaml
  - network-policies.yaml
