# Scrapes one Welford cluster. docs/prometheus.md describes the metrics.
# The targets are those of deploy/quickstart. To use host names without TLS, see --http-host.
#
# A cluster made by `welford-launch --set-up` has TLS and tokens. For it, name its hosts as the
# hostfile does, such as "ash:7820", and uncomment the three lines in each job. welford.token is a
# copy of /etc/welford/read.token that only Prometheus can read.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml
  - recording/*.yml

scrape_configs:
  # Each node's own health: list them all.
  - job_name: welford
    # scheme: https
    # tls_config: {ca_file: /etc/welford/ca.pem}
    # authorization: {credentials_file: /etc/prometheus/welford.token}
    static_configs:
      - targets: ["127.0.0.1:7820", "127.0.0.1:7821", "127.0.0.1:7822", "127.0.0.1:7823"]

  # The cluster's series. Every node has them all, so three nodes are enough: list the voters.
  - job_name: welford-global
    # scheme: https
    # tls_config: {ca_file: /etc/welford/ca.pem}
    # authorization: {credentials_file: /etc/prometheus/welford.token}
    metrics_path: /metrics/global
    params:
      window: [1m] # remove it for totals, of which a rate can be taken
    static_configs: &sources
      - targets: ["127.0.0.1:7820", "127.0.0.1:7821", "127.0.0.1:7822"]
    # Each node's copy is stored as scraped_welford_*. recording/series.yml gives one of the copies
    # the names welford_*, so that nothing counts twice.
    metric_relabel_configs: &rename
      - {source_labels: [__name__], target_label: __name__, replacement: scraped_$1}

  # The odd node out, for one name. It needs the tag "node": see --tag-by-node.
  - job_name: welford-compare
    # scheme: https
    # tls_config: {ca_file: /etc/welford/ca.pem}
    # authorization: {credentials_file: /etc/prometheus/welford.token}
    metrics_path: /metrics/global
    params:
      pattern: [step.seconds]
      by: [node]
      window: [5m]
      compare: ["1"] # or the statistic to compare, such as [p99]
      stat: [score, odd]
    static_configs: *sources
    metric_relabel_configs: *rename
