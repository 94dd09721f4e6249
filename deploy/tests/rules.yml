# For `promtool test rules`: each rule fires on its own cause, and on no healthy series.
rule_files: [../prometheus/rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gpuwarden_alert{host="bad", kind="class", status="broken"}', values: 1x70}
      - {series: 'gpuwarden_alert{host="bad", kind="unverified", status="unverified"}', values: 1x70}
      - {series: 'gpuwarden_alert{host="bad", kind="counters", status="unverified"}', values: 1x70}
      - {series: 'gpuwarden_gpu_up{host="bad"}', values: 0x70}
      - {series: 'gpuwarden_gpu_up{host="good"}', values: 1x68 0 0}
      - {series: 'gpuwarden_driver_up{host="bad"}', values: 0x70}
      - {series: 'gpuwarden_driver_up{host="good"}', values: 1x70}
      - {series: 'up{host="bad", job="gpuwarden"}', values: 0x70}
      - {series: 'up{host="good", job="node"}', values: 0x70}
      - {series: 'gpuwarden_owner_allocated_idle_seconds_total{host="bad"}', values: 0+60x70}
      - {series: 'gpuwarden_owner_allocated_idle_seconds_total{host="good"}', values: 0+50x70}
      - {series: 'gpuwarden_job_finding_seconds{host="bad", kind="stalled"}', values: 0+60x70}
      - {series: 'gpuwarden_job_finding_seconds{host="good", kind="starved"}', values: 0+20x70}
      - {series: 'gpuwarden_storage_up{host="bad"}', values: 0x70}
      - {series: 'gpuwarden_storage_up{host="good"}', values: 1x70}
      - {series: 'gpuwarden_webhook_failures_total{host="bad"}', values: 0x50 1x20}
      - {series: 'gpuwarden_webhook_failures_total{host="good"}', values: 3x70}
    promql_expr_test:
      - expr: count by (host) (count by (host, alertname) (ALERTS{alertstate="firing"}))
        eval_time: 70m
        exp_samples:
          - {labels: '{host="bad"}', value: 10}
