# yaml-language-server: $schema=../adaptive/rules/rules.schema.json
#
#   spillway check examples/rules.yaml
#   spillway proxy --upstream http://127.0.0.1:9000 --rules examples/rules.yaml
#
# Only the version is required. Edits apply while the proxy runs.
version: 1
guards:
  proxy: # the name of the proxy's guard
    rate: 5000/s # lowered under pressure, and raised again in calm
    latency_objective: 500ms
    routes:
      - match: GET /healthz
        exempt: true
      - match: POST /checkout
        priority: critical
      - match: /reports/
        priority: background
        cost: 5
    # Something in front must vouch for these headers: a client can send any value.
    tier_key: header:X-Tier
    quotas:
      - name: per-user
        key: header:X-User
        rate: 100/min
        tiers:
          gold: 1000/min
      - name: sign-in
        key: address
        routes:
          - POST /login
        rate: 10/30s
        algorithm: sliding-window
        dry_run: true # count what it would refuse, and refuse nothing
