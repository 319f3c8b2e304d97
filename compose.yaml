# The demo: a router, PostgreSQL, Jaeger and five example experts. docs/kubernetes.md says how to use it.
#   k8s/demo/make-secrets.sh && docker compose up --build
name: expert-router-demo

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure

x-expert: &expert
  <<: *confined
  image: expert-router:0.1.0
  pull_policy: never  # The router's service builds it.
  init: true
  networks: [experts]
  stop_grace_period: 35s
  depends_on:
    router: {condition: service_healthy}

x-expert-variables: &expert-variables
  EXPERT_ROUTER_ADDRESS: router:50051
  EXPERT_ROUTER_EXPERT_LISTEN: 0.0.0.0:50061
  EXPERT_ROUTER_ALLOW_PLAINTEXT: "true"
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317

services:
  router:
    <<: *confined
    image: expert-router:0.1.0
    build: .
    pull_policy: build
    init: true
    env_file: k8s/demo/secrets/router.env
    environment:
      EXPERT_ROUTER_LISTEN: 0.0.0.0:50051
      EXPERT_ROUTER_HTTP: 0.0.0.0:8050
      EXPERT_ROUTER_ALLOW_PLAINTEXT: "true"
      EXPERT_ROUTER_JAEGER_URL: http://localhost:16686
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8050:8050"]
    networks: [published, experts, store]
    stop_grace_period: 40s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8050/healthz')"]
      interval: 3s
      start_period: 120s
    depends_on:
      postgres: {condition: service_healthy}
      jaeger: {condition: service_started}

  postgres:
    <<: *confined
    image: postgres:17
    user: "999:999"
    tmpfs: [/tmp, "/var/run/postgresql:uid=999,gid=999"]
    env_file: k8s/demo/secrets/postgres.env
    environment: {POSTGRES_USER: router, POSTGRES_DB: router}
    volumes: ["store:/var/lib/postgresql/data"]
    networks: [store]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=router]
      interval: 3s
      start_period: 60s

  jaeger:
    <<: *confined
    image: jaegertracing/jaeger:2.12.0
    environment: {JAEGER_LISTEN_HOST: 0.0.0.0}
    ports: ["127.0.0.1:16686:16686"]
    networks: [published, experts]

  billing:
    <<: *expert
    entrypoint: [python, /app/examples/helpdesk/billing.py]
    env_file: k8s/demo/secrets/billing.env
    environment: {<<: *expert-variables, EXPERT_ROUTER_EXPERT_ADVERTISE: billing}

  data:
    <<: *expert
    entrypoint: [python, /app/examples/office/data.py]
    env_file: k8s/demo/secrets/data.env
    environment: {<<: *expert-variables, EXPERT_ROUTER_EXPERT_ADVERTISE: data}

  documents:
    <<: *expert
    entrypoint: [python, /app/examples/office/documents.py]
    env_file: k8s/demo/secrets/documents.env
    environment: {<<: *expert-variables, EXPERT_ROUTER_EXPERT_ADVERTISE: documents}

  security:
    <<: *expert
    entrypoint: [python, /app/examples/helpdesk/security.py]
    env_file: k8s/demo/secrets/security.env
    environment: {<<: *expert-variables, EXPERT_ROUTER_EXPERT_ADVERTISE: security}

  writer:
    <<: *expert
    entrypoint: [python, /app/examples/office/writer.py]
    env_file: k8s/demo/secrets/writer.env
    environment: {<<: *expert-variables, EXPERT_ROUTER_EXPERT_ADVERTISE: writer}

networks:
  published: {}
  experts: {internal: true}
  store: {internal: true}

volumes:
  store: {}
