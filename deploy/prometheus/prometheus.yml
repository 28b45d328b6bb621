global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: stream-engine
    # With fleets, the workers ask for their token: see docs/guides/deploy.md.
    # authorization: { credentials_file: /run/secrets/map_token }
    static_configs:
      - targets: ["worker-1:9464", "worker-2:9464"]
  - job_name: stream-engine-alerts
    static_configs:
      - targets: ["alerts:9474"]
  - job_name: stream-engine-export
    static_configs:
      - targets: ["export:9484"]
