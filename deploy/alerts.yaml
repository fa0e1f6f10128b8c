# Example Prometheus rules. They expect one scrape job for each application, with a name that starts `weir`.
groups:
  - name: weir
    rules:
      - alert: WeirTaskHalted
        expr: weir_task_phase{phase="halted"} == 1
        labels: { severity: page }
        annotations:
          summary: Task {{ $labels.task }} has stopped at a record. `weir status` shows why; deploy a fix or roll back.

      - alert: WeirInstanceDown
        expr: up{job=~"weir.*"} == 0 or weir_ready == 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is down, out of its group, or still restoring."

      - alert: WeirFallingBehind
        expr: sum by (job) (weir_lag_records) > 100000 and sum by (job) (deriv(weir_lag_records[10m])) > 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: Lag is high and growing.

      - alert: WeirWaiting
        expr: weir_waiting_seconds > 300
        labels: { severity: warn }
        annotations:
          summary: "`{{ $labels.node }}` waits for task {{ $labels.held_by }}, which has input left or lies behind an open transaction."

      - alert: WeirCommitsFailing
        # A few fail whenever the group changes.
        expr: increase(weir_commit_seconds_count{outcome="failed"}[10m]) > 10
        labels: { severity: warn }
        annotations:
          summary: Commits keep failing on {{ $labels.instance }}. Its log has the cause.

      - alert: WeirDroppingRecords
        expr: sum by (job, node, reason) (rate(weir_dropped_records_total{reason=~"error|late"}[10m])) > 0
        for: 15m
        labels: { severity: warn }
        annotations:
          summary: "`weir tap {{ $labels.node }} --drops` shows what is dropped as {{ $labels.reason }}."

      - alert: WeirQueriesFailing
        expr: sum by (job) (rate(weir_request_seconds_count{route=~"/v1/stores.*", status=~"5.."}[5m])) > 0
        for: 10m
        labels: { severity: warn }
        annotations:
          summary: Queries have been failing for longer than a failover takes.

      - alert: WeirDrift
        expr: weir_deployment_drift == 1
        for: 1d
        labels: { severity: warn }
        annotations:
          summary: The pipeline file of {{ $labels.instance }} is not the one that runs.
