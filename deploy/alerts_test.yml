# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - name: a lasting storm alerts; a short one, a quota and a trickle of refusals do not
    interval: 30s
    input_series:
      - {series: 'spillway_admitted_total{instance="a", guard="api", direction="inbound", priority="normal"}', values: 0+300x40}
      - {series: 'spillway_admitted_total{instance="b", guard="api", direction="inbound", priority="normal"}', values: 0+450x40}
      - {series: 'spillway_refused_total{instance="a", guard="api", direction="inbound", priority="normal", reason="backlog"}', values: 0+250x40}
      - {series: 'spillway_admitted_total{guard="short", direction="inbound", priority="normal"}', values: 0+300x40}
      - {series: 'spillway_refused_total{guard="short", direction="inbound", priority="normal", reason="concurrency"}', values: 0x10 900+900x3 3600x25}
      - {series: 'spillway_admitted_total{guard="limited", direction="inbound", priority="critical"}', values: 0+300x40}
      - {series: 'spillway_refused_total{guard="limited", direction="inbound", priority="critical", reason="quota"}', values: 0+900x40}
      - {series: 'spillway_refused_total{guard="limited", direction="inbound", priority="critical", reason="threshold"}', values: 0+3x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: SpillwayShedding}
      - {eval_time: 8m30s, alertname: SpillwayCriticalCallsRefused}
      - eval_time: 8m30s
        alertname: SpillwayShedding
        exp_alerts:
          - exp_labels: {severity: warning, guard: api, direction: inbound}
            exp_annotations: {summary: api sheds 25% of its inbound calls.}

  - name: an outage of a dependency that critical calls need
    interval: 30s
    input_series:
      - {series: 'spillway_admitted_total{guard="db", direction="outbound", priority="critical"}', values: 0+10x20}
      - {series: 'spillway_refused_total{guard="db", direction="outbound", priority="critical", reason="breaker"}', values: 0+90x20}
      - {series: 'spillway_breaker_state{guard="db", direction="outbound"}', values: 0 2 1 2 2 1 2 1 2 2 1 2 2}
      - {series: 'spillway_breaker_trips_total{guard="db", direction="outbound"}', values: 0 1x19}
      - {series: 'spillway_breaker_state{guard="unused", direction="outbound"}', values: 1x20}
      - {series: 'spillway_refused_total{guard="unused", direction="outbound", priority="normal", reason="breaker"}', values: 7x20}
      - {series: 'spillway_breaker_trips_total{guard="flaky", direction="outbound"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: SpillwayBreakerOpen}
      - eval_time: 5m
        alertname: SpillwayBreakerOpen
        exp_alerts:
          - exp_labels: {severity: warning, guard: db, direction: outbound}
            exp_annotations: {summary: The breaker has cut db off.}
      - eval_time: 5m
        alertname: SpillwayCriticalCallsRefused
        exp_alerts:
          - exp_labels: {severity: critical, guard: db, direction: outbound, priority: critical}
            exp_annotations: {summary: "db refuses 90% of critical calls. Add capacity, or mend the dependency."}
      - eval_time: 5m
        alertname: SpillwayBreakerFlapping
        exp_alerts:
          - exp_labels: {severity: warning, guard: flaky, direction: outbound}
            exp_annotations: {summary: The breaker of flaky keeps closing and opening again.}

  - name: instance a stays unwell, and b is well
    interval: 1m
    input_series:
      - {series: 'spillway_degradation_level{instance="a"}', values: 2x70}
      - {series: 'spillway_degradation_level{instance="b"}', values: 1x70}
      - {series: 'spillway_degradation_forced_seconds{instance="a"}', values: 14400-60x70}
      - {series: 'spillway_degradation_forced_seconds{instance="b"}', values: 0x70}
      - {series: 'spillway_breaker_forced_seconds{instance="a", guard="db"}', values: 14400-60x70}
      - {series: 'spillway_rules_last_reload_successful{instance="a"}', values: 0x70}
      - {series: 'spillway_rules_last_reload_successful{instance="b"}', values: 1x62 0 1x6}
      - {series: 'spillway_signal_healthy{instance="a", signal="cpu"}', values: 0x70}
      - {series: 'spillway_signal_healthy{instance="b", signal="cpu"}', values: 1x70}
      - {series: 'spillway_store_healthy{instance="a", quota="orders", store="redis"}', values: 0x70}
      - {series: 'spillway_store_healthy{instance="b", quota="orders", store="redis"}', values: 1x62 0 1x6}
      - {series: 'spillway_quota_overflows_total{instance="a", guard="api", quota="per-user"}', values: 0+5x70}
      - {series: 'spillway_quota_overflows_total{instance="b", guard="api", quota="per-user"}', values: 5x70}
    alert_rule_test:
      - {eval_time: 30m, alertname: SpillwayOverrideInForce}
      - eval_time: 63m
        alertname: SpillwayOverrideInForce
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations: {summary: An operator has forced the degradation level for over an hour.}
          - exp_labels: {severity: info, instance: a, guard: db}
            exp_annotations: {summary: An operator has forced the breaker of db for over an hour.}
      - eval_time: 63m
        alertname: SpillwayDegraded
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The degradation level is heavy or severe, so most optional work is off."}
      - eval_time: 63m
        alertname: SpillwayRulesRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: New rules were refused and older ones are in force. The log and the status page say why.}
      - eval_time: 63m
        alertname: SpillwaySignalUnavailable
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, signal: cpu}
            exp_annotations: {summary: The cpu signal cannot be read. The others carry on.}
      - eval_time: 63m
        alertname: SpillwayStoreDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, quota: orders, store: redis}
            exp_annotations: {summary: "Store redis does not answer, so quota orders follows its failure policy."}
      - eval_time: 63m
        alertname: SpillwayQuotaTableFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guard: api, quota: per-user}
            exp_annotations: {summary: Quota per-user of api sees more keys than MaxKeys.}
