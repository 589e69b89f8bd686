# A value is one scrape, 15 s after the last, and `stale` is one that failed. Each alert with a `for`
# has a failed scrape while it waits, and must still fire at the first moment that it may.
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: a lost host is one alert for all its scrape jobs, and a quick restart is none
    interval: 15s
    input_series:
      - {series: 'up{job="welford", instance="a"}', values: "1 0x8"}
      - {series: 'up{job="welford-global", instance="a"}', values: "1 0x8"}
      - {series: 'up{job="welford-compare", instance="a"}', values: "1 0x8"}
      - {series: 'up{job="welford", instance="b"}', values: "1x6 0 1 1"}
      - {series: 'up{job="other", instance="c"}', values: "0x9"}
    alert_rule_test:
      - {eval_time: 2m, alertname: WelfordUnreachable, exp_alerts: []}
      - eval_time: 2m15s
        alertname: WelfordUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, job: welford, instance: a}
            exp_annotations: {summary: a is out of reach for welford}

  - name: an ended job is one alert
    interval: 15s
    input_series:
      - {series: 'up{job="welford", instance="a"}', values: "1 0x30"}
      - {series: 'up{job="welford", instance="b"}', values: "1 1 0x29"}
      - {series: 'up{job="welford-global", instance="a"}', values: "1 0x30"}
    alert_rule_test:
      - {eval_time: 2m15s, alertname: WelfordUnreachable, exp_alerts: []}
      - {eval_time: 7m, alertname: WelfordSeriesMissing, exp_alerts: []}
      - eval_time: 2m30s
        alertname: WelfordUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, job: welford}
            exp_annotations: {summary: Every node is out of reach for welford}

  - name: a stale node alerts, and a cluster with no job alerts once
    interval: 15s
    input_series:
      - {series: 'welford_stale{job="welford", instance="a"}', values: "1 1 stale 1 1"}
      - {series: 'welford_stale{job="welford", instance="b"}', values: "0 0 0 stale 0"}
      - {series: 'welford_stale{job="welford", instance="c"}', values: "1 1 0 1 1"}
      - {series: 'welford_stale{job="welford-lab", instance="d"}', values: "1 stale 1 1 1"}
      - {series: 'welford_stale{job="welford-lab", instance="e"}', values: "1 stale 1 1 1"}
    alert_rule_test:
      - {eval_time: 45s, alertname: WelfordStale, exp_alerts: []}
      - eval_time: 1m
        alertname: WelfordStale
        exp_alerts:
          - exp_labels: {severity: critical, job: welford, instance: a}
            exp_annotations: {summary: a gives stale answers}
          - exp_labels: {severity: critical, job: welford-lab}
            exp_annotations: {summary: Every node gives stale answers}

  - name: a failing store alerts if it lasts
    interval: 15s
    input_series:
      - {series: 'welford_store_failing{job="welford", instance="a"}', values: "1 1 0 1 1"}
      - {series: 'welford_store_failing{job="welford", instance="b"}', values: "1 1 stale 1 1"}
    alert_rule_test:
      - {eval_time: 45s, alertname: WelfordCannotCommit, exp_alerts: []}
      - eval_time: 1m
        alertname: WelfordCannotCommit
        exp_alerts:
          - exp_labels: {severity: critical, job: welford, instance: b}
            exp_annotations: {summary: "b cannot write its store, and acknowledges nothing"}

  - name: a missing node, a late one and a warning alert once, and a node that is cut off has no say
    interval: 15s
    input_series:
      - {series: 'welford_stale{job="welford", instance="a"}', values: "0 0 stale 0x17"}
      - {series: 'welford_node_up{job="welford", instance="a", node="ash"}', values: "1 1 stale 1x17"}
      - {series: 'welford_node_up{job="welford", instance="a", node="cedar"}', values: "0 0 stale 0x17"}
      - {series: 'welford_node_late{job="welford", instance="a", node="ash"}', values: "0 0 stale 0x17"}
      - {series: 'welford_node_late{job="welford", instance="a", node="birch"}', values: "1 1 stale 1x17"}
      - {series: 'welford_warnings{job="welford", instance="a"}', values: "1 1 stale 1x17"}
      - {series: 'welford_stale{job="welford", instance="b"}', values: "0 0 stale 0x17"}
      - {series: 'welford_node_up{job="welford", instance="b", node="cedar"}', values: "0 0 stale 0x17"}
      - {series: 'welford_node_late{job="welford", instance="b", node="birch"}', values: "1 1 stale 1x17"}
      - {series: 'welford_warnings{job="welford", instance="b"}', values: "2 2 stale 2x17"}
      - {series: 'welford_stale{job="welford", instance="c"}', values: "1x20"}
      - {series: 'welford_node_up{job="welford", instance="c", node="ash"}', values: "0x20"}
      - {series: 'welford_node_late{job="welford", instance="c", node="ash"}', values: "1x20"}
      - {series: 'welford_warnings{job="welford", instance="c"}', values: "3x20"}
      - {series: 'welford_stale{job="welford-lab", instance="d"}', values: "0x20"}
      - {series: 'welford_warnings{job="welford-lab", instance="d"}', values: "0x20"}
      - {series: 'welford_stale{job="welford-lab", instance="e"}', values: "1x20"}
      - {series: 'welford_warnings{job="welford-lab", instance="e"}', values: "1x20"}
    alert_rule_test:
      - {eval_time: 1m45s, alertname: WelfordNodeLate, exp_alerts: []}
      - {eval_time: 4m45s, alertname: WelfordNodeMissing, exp_alerts: []}
      - {eval_time: 4m45s, alertname: WelfordStatusWarns, exp_alerts: []}
      - eval_time: 2m
        alertname: WelfordNodeLate
        exp_alerts:
          - exp_labels: {severity: warning, job: welford, node: birch}
            exp_annotations: {summary: "birch is late, so answers lack its newest samples"}
      - eval_time: 5m
        alertname: WelfordNodeMissing
        exp_alerts:
          - exp_labels: {severity: warning, job: welford, node: cedar}
            exp_annotations: {summary: The job runs without cedar}
      - eval_time: 5m
        alertname: WelfordStatusWarns
        exp_alerts:
          - exp_labels: {severity: warning, job: welford, warnings: "2"}
            exp_annotations: {summary: "welford status has a warning, as told by b"}

  - name: a node that keeps restarting is named, and the jobs that it ends add no alert
    interval: 15s
    input_series:
      - {series: 'welford_uptime_seconds{job="welford", instance="a"}', values: "99 5 20 5 20 5 20 stale 50+15x130"}
      - {series: 'welford_uptime_seconds{job="welford", instance="b"}', values: "99 5 20 5+15x135"}
      - {series: 'welford_stale{job="welford", instance="b"}', values: "0x138"}
      - {series: 'welford_job_restarts_total{job="welford", instance="b"}', values: "0+1x6 6x131"}
    alert_rule_test:
      - {eval_time: 3m, alertname: WelfordNodeRestarting, exp_alerts: []}
      - {eval_time: 10m, alertname: WelfordJobRestarting, exp_alerts: []}
      - {eval_time: 31m, alertname: WelfordNodeRestarting, exp_alerts: []}
      - eval_time: 3m15s
        alertname: WelfordNodeRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: welford, instance: a}
            exp_annotations: {summary: a has restarted 3 times in 30 minutes}

  - name: a job that keeps restarting is one alert, whether its nodes outlive it or not
    interval: 15s
    input_series:
      - {series: 'welford_stale{job="welford", instance="a"}', values: "0x6 stale 0x6"}
      - {series: 'welford_job_restarts_total{job="welford", instance="a"}', values: "0+1x5 5 stale 5x6"}
      - {series: 'welford_uptime_seconds{job="welford-lab", instance="d"}', values: "99 5 20 5 20 5 20 stale 50+15x6"}
      - {series: 'welford_uptime_seconds{job="welford-lab", instance="e"}', values: "99 5 20 5 20 5 20 stale 50+15x6"}
    alert_rule_test:
      - {eval_time: 3m, alertname: WelfordJobRestarting, exp_alerts: []}
      - {eval_time: 3m15s, alertname: WelfordNodeRestarting, exp_alerts: []}
      - eval_time: 3m15s
        alertname: WelfordJobRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: welford}
            exp_annotations: {summary: "The job keeps restarting. The nodes' logs say why"}
          - exp_labels: {severity: warning, job: welford-lab}
            exp_annotations: {summary: "The job keeps restarting. The nodes' logs say why"}

  - name: a source that keeps failing is one alert, which names a node that it fails on
    interval: 15s
    input_series:
      - {series: 'welford_source_failing{job="welford", instance="a", kind="scrape", target="http://localhost:9400/metrics"}', values: "0x20"}
      - {series: 'welford_source_failing{job="welford", instance="b", kind="scrape", target="http://localhost:9400/metrics"}', values: "1 1 stale 1x17"}
      - {series: 'welford_source_failing{job="welford", instance="b", kind="scrape", target="http://localhost:9100/metrics"}', values: "1 1 0 1x17"}
      - {series: 'welford_source_failing{job="welford", instance="a", kind="host"}', values: "1x20"}
    alert_rule_test:
      - {eval_time: 4m45s, alertname: WelfordSourceFailing, exp_alerts: []}
      - eval_time: 5m
        alertname: WelfordSourceFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: welford, kind: scrape, target: "http://localhost:9400/metrics"}
            exp_annotations: {summary: "The source scrape http://localhost:9400/metrics fails on 1 of the nodes, such as b"}
          - exp_labels: {severity: warning, job: welford, kind: host}
            exp_annotations: {summary: "The source host fails on 1 of the nodes, such as a"}

  - name: certificates near their end are one alert, until the last is replaced
    interval: 15s
    input_series: # 1209600 s are 14 days
      - {series: 'welford_certificate_end_timestamp_seconds{job="welford", instance="a"}', values: "1209630x3 stale 1209630x3 9e6"}
      - {series: 'welford_certificate_end_timestamp_seconds{job="welford", instance="b"}', values: "1209620x3 stale 9e6x4"}
    alert_rule_test:
      - {eval_time: 15s, alertname: WelfordCertificateEnding, exp_alerts: []}
      - {eval_time: 2m15s, alertname: WelfordCertificateEnding, exp_alerts: []}
      - eval_time: 1m
        alertname: WelfordCertificateEnding
        exp_alerts:
          - exp_labels: {severity: warning, job: welford}
            exp_annotations: {summary: "The certificate of b ends at 1970-01-15 00:00:20 +0000 UTC"}

  - name: the series cap is near, and then reached when series are refused
    interval: 15s
    input_series:
      - {series: 'welford_stale{job="welford", instance="a"}', values: "0 0 0 stale 0x70"}
      - {series: 'welford_max_series{job="welford", instance="a"}', values: "100 100 100 stale 100x70"}
      - {series: 'welford_series_cost{job="welford", instance="a"}', values: "79 80 80 stale 92x70"}
      - {series: 'welford_refused_total{job="welford", instance="a", reason="series_limit"}', values: "0x23 5 stale 9+1x48"}
      - {series: 'welford_refused_total{job="welford", instance="b", reason="series_limit"}', values: "0x23 5 stale 9+1x48"}
    alert_rule_test:
      - {eval_time: 5m, alertname: WelfordSeriesCapNear, exp_alerts: []}
      - eval_time: 5m15s
        alertname: WelfordSeriesCapNear
        exp_alerts:
          - exp_labels: {severity: warning, job: welford}
            exp_annotations: {summary: The series take 92% of --max-series}
      - {eval_time: 6m45s, alertname: WelfordSeriesCapReached, exp_alerts: []}
      - eval_time: 7m
        alertname: WelfordSeriesCapReached
        exp_alerts:
          - exp_labels: {severity: critical, job: welford}
            exp_annotations: {summary: New series are refused. welford status lists the names with the most}
      - {eval_time: 18m, alertname: WelfordSeriesCapNear, exp_alerts: []}
      - {eval_time: 18m, alertname: WelfordRefusing, exp_alerts: []}

  - name: a full cap alerts before any series is refused
    interval: 15s
    input_series:
      - {series: 'welford_stale{job="welford", instance="a"}', values: "0 stale 0x20"}
      - {series: 'welford_max_series{job="welford", instance="a"}', values: "100 stale 100x20"}
      - {series: 'welford_series_cost{job="welford", instance="a"}', values: "100 stale 100x20"}
    alert_rule_test:
      - {eval_time: 5m, alertname: WelfordSeriesCapNear, exp_alerts: []}
      - eval_time: 1m
        alertname: WelfordSeriesCapReached
        exp_alerts:
          - exp_labels: {severity: critical, job: welford}
            exp_annotations: {summary: New series are refused. welford status lists the names with the most}

  - name: a repeated bad line alerts for a while and again when it multiplies, and a loss as long as it lasts
    interval: 15s
    input_series: # the bad lines begin after 2 hours, and multiply after 5
      - {series: 'welford_refused_total{job="welford", instance="a", reason="unsupported"}', values: "0x479 1 stale 3+1x717 800+80x60"}
      - {series: 'welford_refused_total{job="welford", instance="a", reason="bad_request"}', values: "0x479 1x780"}
      - {series: 'welford_refused_total{job="welford", instance="a", reason="datagram_dropped"}', values: "0+1x1260"}
      - {series: 'welford_refused_total{job="welford", instance="b", reason="datagram_dropped"}', values: "0+2x1260"}
    alert_rule_test:
      - {eval_time: 10m, alertname: WelfordRefusing, exp_alerts: []}
      - eval_time: 2h10m
        alertname: WelfordRefusing
        exp_alerts: &both
          - &loss
            exp_labels: {severity: warning, job: welford, reason: datagram_dropped}
            exp_annotations: {summary: "Input keeps being refused as datagram_dropped, most of all by b"}
          - exp_labels: {severity: warning, job: welford, reason: unsupported}
            exp_annotations: {summary: "Input keeps being refused as unsupported, most of all by a"}
      - {eval_time: 3h35m, alertname: WelfordRefusing, exp_alerts: [*loss]}
      - {eval_time: 5h, alertname: WelfordRefusing, exp_alerts: [*loss]}
      - {eval_time: 5h12m, alertname: WelfordRefusing, exp_alerts: *both}

  - name: a scrape job alerts once if none of its targets has current series
    interval: 15s
    input_series:
      - {series: 'welford_stale{job="welford", instance="c"}', values: "0 0 stale 0x17"}
      - {series: 'up{job="welford-global", instance="a"}', values: "1 1 0 1x17"}
      - {series: 'up{job="welford-global", instance="b"}', values: "0x20"}
      - {series: 'welford_answer_stale{job="welford-global"}', values: "1 1 stale 1x17"}
      - {series: 'up{job="welford-compare", instance="a"}', values: "0x20"}
      - {series: 'up{job="welford-compare", instance="c"}', values: "1x20"}
      - {series: 'welford_answer_stale{job="welford-compare"}', values: "0x20"}
    alert_rule_test:
      - {eval_time: 4m45s, alertname: WelfordSeriesMissing, exp_alerts: []}
      - eval_time: 5m
        alertname: WelfordSeriesMissing
        exp_alerts:
          - exp_labels: {severity: warning, job: welford-global}
            exp_annotations: {summary: welford-global gets no current series from any of its targets}

  - name: only a node that the comparison calls odd alerts
    interval: 15s
    input_series:
      - {series: 'welford_score{name="step.seconds", node="ash"}', values: "5x40"}
      - {series: 'welford_odd{name="step.seconds", node="ash"}', values: "0x40"}
      - {series: 'welford_score{name="step.seconds", node="birch"}', values: "12.34 stale 12.34x38"}
      - {series: 'welford_odd{name="step.seconds", node="birch"}', values: "1 stale 1x38"}
    alert_rule_test:
      - {eval_time: 9m45s, alertname: WelfordOddNodeOut, exp_alerts: []}
      - eval_time: 10m
        alertname: WelfordOddNodeOut
        exp_alerts:
          - exp_labels: {severity: warning, name: step.seconds, node: birch}
            exp_annotations: {summary: "birch stands out in step.seconds, with a score of 12.3"}
