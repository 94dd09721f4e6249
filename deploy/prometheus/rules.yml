# The agent has already waited before it sets gpuwarden_alert, so those rules wait no longer.
# Honest work can raise the alerts whose severity is info, so alertmanager.yml pages nobody for them.
groups:
  - name: gpuwarden
    rules:
      - alert: GpuwardenPolicyBroken
        expr: gpuwarden_alert{status="broken"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} GPU {{ $labels.gpu }} breaks {{ $labels.rule }} ({{ $labels.kind }})."
          description: "Job {{ or $labels.owner_job \"unknown\" }} of {{ or $labels.owner_user \"an unknown user\" }}. The agent's /v1/alerts has the reasons and the evidence."
      - alert: GpuwardenPolicyUnverified
        expr: gpuwarden_alert{kind="unverified"}
        labels: {severity: info}
        annotations:
          summary: "Readings of {{ $labels.host }} GPU {{ $labels.gpu }} neither confirm nor refute {{ $labels.rule }}."
      - alert: GpuwardenCountersBlind
        expr: gpuwarden_alert{kind="counters"}
        labels: {severity: info}
        annotations:
          summary: "The counters of {{ $labels.host }} GPU {{ $labels.gpu }} stay busy or blind."
      - alert: GpuwardenGpuDown
        expr: gpuwarden_gpu_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} GPU {{ $labels.gpu }} cannot be read."
      - alert: GpuwardenDriverDown
        expr: gpuwarden_driver_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The driver on {{ $labels.host }} cannot be opened."
      - alert: GpuwardenAgentDown
        expr: up{job=~".*gpuwarden.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer, so its time is a gap."
      - alert: GpuwardenAllocatedButIdle
        expr: increase(gpuwarden_owner_allocated_idle_seconds_total[1h]) > 0.95 * 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.host }} GPU {{ $labels.gpu }} has been allocated but idle for an hour."
      - alert: GpuwardenJobWastesTime
        expr: gpuwarden_job_finding_seconds{kind!~"idle|never_used"} > 3600
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.owner_job }} on {{ $labels.host }} is {{ $labels.kind }}, with {{ humanizeDuration $value }} of GPU time at stake."
          description: "The agent's /v1/jobs/{{ $labels.owner_job }} has the evidence and the advice."
      - alert: GpuwardenStorageFailing
        expr: gpuwarden_storage_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.host }} cannot write to its folder."
      - alert: GpuwardenWebhookFailing
        expr: increase(gpuwarden_webhook_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An alert from {{ $labels.host }} did not reach the webhook."
