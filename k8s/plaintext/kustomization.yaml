# Takes TLS off the router and the experts, for a service mesh that encrypts the traffic, or for the demo.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name in (expert-router, expert)
    patch: |
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            containers:
              - name: main
                env:
                  - {name: EXPERT_ROUTER_ALLOW_PLAINTEXT, value: "true"}
                  - {name: EXPERT_ROUTER_TLS_CA, $patch: delete}
                  - {name: EXPERT_ROUTER_TLS_CERT, $patch: delete}
                  - {name: EXPERT_ROUTER_TLS_KEY, $patch: delete}
                  - {name: EXPERT_ROUTER_EXPERT_TLS_NAME, $patch: delete}
                volumeMounts:
                  - {mountPath: /etc/expert-router/tls, $patch: delete}
            volumes:
              - {name: tls, $patch: delete}
