# Example Prometheus alerts; see docs/monitoring.md. The second group needs /v1/metrics.
groups:
  - name: trimtab
    rules:
      - alert: TrimtabNotDeciding
        expr: sum by (instance) (rate(trimtab_decisions_total[5m])) == 0 and sum by (instance) (trimtab_scalers) > 0
        for: 15m
        labels: { severity: critical }
        annotations: { summary: No tick has reached a verdict. }
      - alert: TrimtabDown
        expr: absent(trimtab_build_info)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No controller can be scraped, so perhaps nothing is scaled." }
      - alert: TrimtabJournalDown
        expr: trimtab_journal_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The journal cannot be written, so every count holds." }
      - alert: TrimtabScalersNotScaling
        expr: trimtab_scalers{health=~"unreadable|unowned|stalled|broken"} > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $value }} scalers are {{ $labels.health }}." }
      - alert: TrimtabPoliciesFaulting
        expr: sum by (instance, kind) (rate(trimtab_policy_faults_total{role!="shadow"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Live policies keep faulting ({{ $labels.kind }})." }
      - alert: TrimtabRolledBack
        expr: increase(trimtab_changes_total{action="scaler.auto-rollback"}[30m]) > 0
        labels: { severity: warning }
        annotations: { summary: A promoted policy failed its probation. }
      - alert: TrimtabTicksLate
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(trimtab_tick_lag_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: More than 1% of ticks are over a second late. }
      - alert: TrimtabOperationStuck
        expr: trimtab_oldest_operation_age_seconds > 60
        labels: { severity: warning }
        annotations: { summary: A platform has not confirmed a change for over a minute. }
      - alert: TrimtabOperationsFailing
        expr: increase(trimtab_operations_total{status="failed"}[15m]) > 3
        labels: { severity: warning }
        annotations: { summary: Changes of counts keep failing. }
      - alert: TrimtabConfigRefused
        expr: trimtab_config_ok == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The config file was refused, and would stop the next start." }
  - name: trimtab-scalers
    rules:
      - alert: TrimtabScalerUnwell
        expr: trimtab_scaler_health{health=~"degraded|faulting"} == 1
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.scaler }} is {{ $labels.health }}: run trimtab explain." }
      - alert: TrimtabTargetAtMax
        expr: trimtab_target_desired_replicas >= trimtab_target_max_replicas > trimtab_target_min_replicas
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.scaler }}/{{ $labels.target }} can grow no more." }
