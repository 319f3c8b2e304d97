# Prometheus alert rules for the router's /metrics; docs/dashboard.md describes each metric.
# Name this file under rule_files, or put its groups in the spec of a PrometheusRule.
groups:
  - name: expert-router
    rules:
      - alert: ExpertRouterRequestsFailing
        expr: |
          sum(rate(expert_router_runs_total{status=~"failed|partial"}[5m]))
            / sum(rate(expert_router_runs_total{status!~"out_of_scope|cancelled"}[5m])) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail or are left partly undone."

      - alert: ExpertRouterOverloaded
        expr: sum(rate(expert_router_refusals_total{code="RESOURCE_EXHAUSTED"}[2m])) > 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Requests are refused for lack of room. Add replicas, or instances of the busy expert.

      - alert: ExpertRouterStoreDown
        expr: expert_router_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use its store. Requests that need it are refused."

      - alert: ExpertRouterTierSlow
        expr: |
          (
              sum by (tier) (rate(expert_router_run_duration_seconds_bucket{tier="low", le=~"2(\\.0)?"}[10m]))
            or sum by (tier) (rate(expert_router_run_duration_seconds_bucket{tier="medium", le=~"5(\\.0)?"}[10m]))
            or sum by (tier) (rate(expert_router_run_duration_seconds_bucket{tier="high", le=~"15(\\.0)?"}[10m]))
          ) / sum by (tier) (rate(expert_router_run_duration_seconds_count[10m])) < 0.95
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of {{ $labels.tier }} tier requests meet its target."

      - alert: ExpertRouterFirstAttemptsFailing
        expr: |
          sum by (expert) (increase(expert_router_first_attempts_total{result="failed"}[15m]))
            / (sum by (expert) (increase(expert_router_first_attempts_total[15m])) >= 5) > 0.3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.expert }} fails {{ $value | humanizePercentage }} of its first attempts."

      - alert: ExpertRouterBreakerOpen
        expr: max by (expert, version) (expert_router_breaker_open) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.expert }} {{ $labels.version }} is out of use for failing."

      - alert: ExpertRouterExpertDown
        expr: max by (expert) (expert_router_live_instances) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.expert }} has no live instance. If it is retired, remove it on the dashboard."
