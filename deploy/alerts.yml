# Prometheus alert rules for Spillway; add this file to rule_files.
# docs/tuning.md says what to do about each.
#
# Sums drop only the labels that they name, so job, namespace or cluster labels
# reach your routing. Quota refusals raise no alert: that is a quota working.
groups:
  - name: spillway
    rules:
      - alert: SpillwayCriticalCallsRefused
        expr: |
          sum without (instance, reason) (rate(spillway_refused_total{priority="critical", reason=~"backlog|threshold|concurrency|breaker"}[2m]))
          / (
            sum without (instance) (rate(spillway_admitted_total{priority="critical"}[2m]))
            + sum without (instance, reason) (rate(spillway_refused_total{priority="critical"}[2m]))
          ) > 0.01
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.guard }} refuses {{ $value | humanizePercentage }} of critical calls. Add capacity, or mend the dependency."

      - alert: SpillwayShedding
        expr: |
          sum without (instance, reason, priority) (rate(spillway_refused_total{reason=~"backlog|threshold|concurrency"}[2m]))
          / (
            sum without (instance, priority) (rate(spillway_admitted_total[2m]))
            + sum without (instance, reason, priority) (rate(spillway_refused_total[2m]))
          ) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.guard }} sheds {{ $value | humanizePercentage }} of its {{ $labels.direction }} calls."

      # A breaker moves between open and half open throughout an outage, and
      # without traffic it never closes, so this also asks for refusals.
      - alert: SpillwayBreakerOpen
        expr: |
          spillway_breaker_state > 0
          and sum without (reason, priority) (rate(spillway_refused_total{reason="breaker"}[2m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "The breaker has cut {{ $labels.guard }} off."

      - alert: SpillwayBreakerFlapping
        expr: increase(spillway_breaker_trips_total[15m]) >= 5
        labels: {severity: warning}
        annotations:
          summary: "The breaker of {{ $labels.guard }} keeps closing and opening again."

      - alert: SpillwayDegraded
        expr: spillway_degradation_level >= 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The degradation level is heavy or severe, so most optional work is off."

      - alert: SpillwayOverrideInForce
        expr: spillway_degradation_forced_seconds > 0 or spillway_breaker_forced_seconds > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "An operator has forced {{ with $labels.guard }}the breaker of {{ . }}{{ else }}the degradation level{{ end }} for over an hour."

      - alert: SpillwayRulesRefused
        expr: spillway_rules_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "New rules were refused and older ones are in force. The log and the status page say why."

      - alert: SpillwaySignalUnavailable
        expr: spillway_signal_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.signal }} signal cannot be read. The others carry on."

      - alert: SpillwayStoreDown
        expr: spillway_store_healthy == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Store {{ $labels.store }} does not answer, so quota {{ $labels.quota }} follows its failure policy."

      - alert: SpillwayQuotaTableFull
        expr: rate(spillway_quota_overflows_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Quota {{ $labels.quota }} of {{ $labels.guard }} sees more keys than MaxKeys."
