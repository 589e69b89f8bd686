rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an ended job alerts, and a quick restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="welford", instance="a"}', values: "1 0 0 0"}
      - {series: 'up{job="welford", instance="b"}', values: "1 1 1 0"}
      - {series: 'up{job="other", instance="c"}', values: "0 0 0 0"}
    alert_rule_test:
      - eval_time: 3m
        alertname: WelfordUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, job: welford, instance: a}
            exp_annotations: {summary: a cannot be scraped for welford}

  - name: a missing node alerts once, however many nodes report it
    interval: 1m
    input_series:
      - {series: 'welford_node_up{job="welford", instance="a", node="ash"}', values: "1x7"}
      - {series: 'welford_node_up{job="welford", instance="a", node="cedar"}', values: "1 0x6"}
      - {series: 'welford_node_up{job="welford", instance="b", node="cedar"}', values: "1 0x6"}
      - {series: 'welford_stale{job="welford", instance="a"}', values: "0x7"}
      # A node that is cut off still has the list of an earlier job.
      - {series: 'welford_node_up{job="welford", instance="c", node="ash"}', values: "0x7"}
      - {series: 'welford_stale{job="welford", instance="c"}', values: "1x7"}
    alert_rule_test:
      - {eval_time: 5m, alertname: WelfordNodeMissing, exp_alerts: []}
      - eval_time: 6m
        alertname: WelfordNodeMissing
        exp_alerts:
          - exp_labels: {severity: warning, job: welford, node: cedar}
            exp_annotations: {summary: The job runs without cedar}

  - name: a late node and a warning alert once, if they last
    interval: 1m
    input_series:
      - {series: 'welford_node_late{instance="a", node="ash"}', values: "0 0 0 0 0 1"}
      - {series: 'welford_node_late{instance="a", node="cedar"}', values: "1x5"}
      - {series: 'welford_node_late{instance="b", node="cedar"}', values: "1x5"}
      - {series: 'welford_node_late{instance="c", node="cedar"}', values: "0x5"}
      - {series: 'welford_warnings{instance="a"}', values: "2x5"}
      - {series: 'welford_warnings{instance="b"}', values: "1x5"}
    alert_rule_test:
      - {eval_time: 4m, alertname: WelfordStatusWarns, exp_alerts: []}
      - eval_time: 5m
        alertname: WelfordNodeLate
        exp_alerts:
          - exp_labels: {severity: warning, node: cedar}
            exp_annotations: {summary: "cedar is late, so answers lack its newest samples"}
      - eval_time: 5m
        alertname: WelfordStatusWarns
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "welford status has a warning, such as of a lost voter or a loss of samples"}

  - name: staleness and a failing store alert if they last
    interval: 1m
    input_series:
      - {series: 'welford_stale{instance="a"}', values: "0 1 1"}
      - {series: 'welford_stale{instance="b"}', values: "1 0 1"}
      - {series: 'welford_store_failing{instance="a"}', values: "0 0 1"}
      - {series: 'welford_store_failing{instance="b"}', values: "0 1 1"}
    alert_rule_test:
      - eval_time: 2m
        alertname: WelfordStale
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a gives stale answers}
      - eval_time: 2m
        alertname: WelfordCannotCommit
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "b cannot write its store, and acknowledges nothing"}

  - name: steady refusals alert, and a single one does not
    interval: 1m
    input_series:
      - {series: 'welford_refused_total{instance="a", reason="series_limit"}', values: "0+3x12"}
      - {series: 'welford_refused_total{instance="a", reason="bad_request"}', values: "0 1x11"}
    alert_rule_test:
      - {eval_time: 4m, alertname: WelfordRefusing, exp_alerts: []}
      - eval_time: 12m
        alertname: WelfordRefusing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: series_limit}
            exp_annotations: {summary: "a keeps refusing input: series_limit"}

  - name: only a node that the comparison calls odd alerts
    interval: 1m
    input_series:
      - {series: 'welford_score{name="step.seconds", node="ash"}', values: "5x10"}
      - {series: 'welford_odd{name="step.seconds", node="ash"}', values: "0x10"}
      - {series: 'welford_score{name="step.seconds", node="birch"}', values: "12.34x10"}
      - {series: 'welford_odd{name="step.seconds", node="birch"}', values: "1x10"}
    alert_rule_test:
      - eval_time: 10m
        alertname: WelfordOddNodeOut
        exp_alerts:
          - exp_labels: {severity: warning, name: step.seconds, node: birch}
            exp_annotations: {summary: "birch stands out in step.seconds, with a score of 12.3"}
