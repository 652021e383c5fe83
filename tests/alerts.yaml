rule_files: [../charts/driftgate/monitoring/alerts.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: driftgate_policy_stale, values: 0x30}
      - {series: 'driftgate_faults_total{cause="api"}', values: 0+0x30}
      - {series: driftgate_audit_dropped_total, values: 0+0x30}
      - {series: driftgate_certificate_expiry_timestamp_seconds, values: 9000000x30}
      - {series: 'driftgate_review_duration_seconds_bucket{le="0.1"}', values: 0+100x30}
      - {series: 'driftgate_review_duration_seconds_bucket{le="2"}', values: 0+100x30}
      - {series: 'driftgate_review_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: DriftgateDown, eval_time: 30m, exp_alerts: []}
      - {alertname: DriftgateFaults, eval_time: 30m, exp_alerts: []}
      - {alertname: DriftgateSlow, eval_time: 30m, exp_alerts: []}
      - {alertname: DriftgateAuditDropped, eval_time: 30m, exp_alerts: []}
      - {alertname: DriftgatePolicyStale, eval_time: 30m, exp_alerts: []}
      - {alertname: DriftgateCertificateExpiring, eval_time: 30m, exp_alerts: []}
  - name: ailing
    interval: 1m
    input_series:
      - {series: driftgate_policy_stale, values: 1x30}
      - {series: 'driftgate_faults_total{cause="api"}', values: 0+1x30}
      - {series: driftgate_audit_dropped_total, values: 0+1x30}
      - {series: driftgate_certificate_expiry_timestamp_seconds, values: 90000x30}
      - {series: 'driftgate_review_duration_seconds_bucket{le="0.1"}', values: 0+50x30}
      - {series: 'driftgate_review_duration_seconds_bucket{le="2"}', values: 0+100x30}
      - {series: 'driftgate_review_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - alertname: DriftgateFaults
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, cause: api}
            exp_annotations:
              summary: driftgate could not check some writes. Its log names them.
      - alertname: DriftgateSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: One review in a hundred takes more than a second.
      - alertname: DriftgateAuditDropped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Some audit records reached standard output only.
      - alertname: DriftgatePolicyStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The policy ConfigMap is missing or invalid, so new replicas stay unready.
      - alertname: DriftgateCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The serving certificate expires within a week.
  - name: gone
    interval: 1m
    alert_rule_test:
      - alertname: DriftgateDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No driftgate replica reports. Edits pass unchecked, and owners cannot write to kept objects.
