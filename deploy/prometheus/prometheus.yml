# Scrapes one Welford cluster. docs/prometheus.md describes the metrics.
# The targets are those of deploy/quickstart. To use host names, see --http-host.
# For nodes with TLS and tokens, add to each job:
#     scheme: https
#     tls_config: {ca_file: ca.pem}
#     authorization: {credentials_file: read.token}
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Each node's own health: list them all.
  - job_name: welford
    static_configs:
      - targets: ["127.0.0.1:7820", "127.0.0.1:7821", "127.0.0.1:7822", "127.0.0.1:7823"]

  # The cluster's series. Every node has them all, so list one, or they count twice.
  - job_name: welford-global
    metrics_path: /metrics/global
    params:
      window: [1m] # remove it for totals, of which a rate can be taken
    static_configs:
      - targets: ["127.0.0.1:7820"]

  # The odd node out, for one name. It needs the tag "node": see --tag-by-node.
  - job_name: welford-compare
    metrics_path: /metrics/global
    params:
      pattern: [step.seconds]
      by: [node]
      window: [5m]
      compare: ["1"]
      stat: [score, odd]
    static_configs:
      - targets: ["127.0.0.1:7820"]
