templates: [stream-engine.tmpl]

route:
  receiver: engine-health
  group_by: [alertname]
  routes:
    # Once at the start and once at the end. The engine has already waited to be sure.
    - matchers: ['alertname="StreamEngineIncident"']
      receiver: incidents
      group_by: [pipeline, fleet, incident]
      group_wait: 0s
      group_interval: 10s
      repeat_interval: 4d

# As they stand, alerts show only on Alertmanager's page. To reach people, give each receiver an
# integration, with `send_resolved: true`. docs/guides/deploy.md has an example.
receivers:
  - name: incidents
  - name: engine-health
