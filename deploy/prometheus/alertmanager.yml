# Routes the alerts of rules.yml. Put your own pager and mailbox in place of the two webhooks.
route:
  receiver: pager
  # A job on many GPUs and nodes is one notification. Alerts that have no job are grouped by their name.
  group_by: [alertname, owner_job, owner_namespace, owner_user]
  routes:
    # Honest work raises these too, so they page nobody.
    - matchers: [severity="info"]
      receiver: digest
      repeat_interval: 24h
receivers:
  - name: pager
    webhook_configs: [{url: "http://127.0.0.1:5001/pager"}]
  - name: digest
    webhook_configs: [{url: "http://127.0.0.1:5001/digest"}]
