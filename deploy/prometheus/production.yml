global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# To be notified of alerts, name your Alertmanager:
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["HOST:9093"]

# Docker's DNS knows only the services that run, so one that .env leaves off is not reported as down.
scrape_configs:
  - job_name: stream-bandit-serve
    dns_sd_configs:
      - {names: [serve], type: A, port: 8080}
  - job_name: stream-bandit-consumer
    dns_sd_configs:
      - {names: [consumer], type: A, port: 9464}
  - job_name: stream-bandit-gateway
    dns_sd_configs:
      - {names: [gateway], type: A, port: 8080}
