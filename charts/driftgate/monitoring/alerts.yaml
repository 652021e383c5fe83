groups:
  - name: driftgate
    rules:
      - alert: DriftgateDown
        expr: absent(driftgate_policy_stale)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No driftgate replica reports. Edits pass unchecked, and owners cannot write to kept objects.
      - alert: DriftgateFaults
        expr: sum by (cause) (increase(driftgate_faults_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: driftgate could not check some writes. Its log names them.
      - alert: DriftgateSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(driftgate_review_duration_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes more than a second.
      - alert: DriftgateAuditDropped
        expr: sum(increase(driftgate_audit_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some audit records reached standard output only.
      - alert: DriftgatePolicyStale
        expr: max(driftgate_policy_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy ConfigMap is missing or invalid, so new replicas stay unready.
      - alert: DriftgateCertificateExpiring
        expr: min(driftgate_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The serving certificate expires within a week.
