# Every key of format version 1. Later releases must go on reading this file as
# it is: add a file beside it rather than changing it.
version: 1
dry_run: true
x-plans: &plans
  gold: 1000/min
  staff: unlimited
guards:
  api:
    rate: 5000/s
    min_rate: 10/30s
    max_rate: 8,000 per second
    cpu_ceiling: 80%
    latency_objective: 250ms
    max_concurrency: 200
    min_concurrency: 4
    max_wait: off
    dry_run: true
    tenant_key: header:X-Tenant
    tier_key: header:X-Tier
    routes:
      - match: GET /healthz
        exempt: true
      - match: POST /checkout
        priority: critical
        cost: 3
    quotas:
      - name: per-user
        key: header:X-User
        routes: [/search, "GET /user/{id}"]
        rate: 100/min
        tiers: *plans
        overrides:
          007: 0/s
        burst: 20
        max_keys: 5000
        dry_run: true
      - name: fleet
        rate: 1/day
        algorithm: sliding-window
        store: redis
        leased: true
        on_failure: deny-all
  inventory:
    timeout: 1.5s
    breaker:
      failure_ratio: 0.25
      min_calls: 30
      window: 10s
      streak: off
      slow_call: 1s
      backoff: 2s
      max_backoff: 1 min
      probes: 5
      probe_timeout: 4s
    retry: {attempts: 3, backoff: 20ms, max_backoff: 1s, budget: 20%}
  batch:
    static: true
    no_breaker: true
features:
  recommendations:
    off_at: heavy
    depends_on: [inventory]
    recovery: 30s
