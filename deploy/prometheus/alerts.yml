# For the jobs of prometheus.yml. Test with: promtool test rules alerts_test.yml
#
# A failed scrape ends a node's series at once, which would restart an alert's timer. So each rule
# reads the last value of the past minute, or a range.
groups:
  - name: welford
    rules:
      # ---- What the alerts and the dashboard share ----

      - record: welford:reachable
        expr: max_over_time(up{job=~"welford.*", job!~".*-(global|compare).*"}[1m])
      - record: welford:stale
        expr: last_over_time(welford_stale[1m])
      - record: welford:node_restarts:30m
        expr: resets(welford_uptime_seconds[30m])
      - record: welford:refused:rate5m
        expr: sum by (job, reason) (rate(welford_refused_total[5m]))

      # Every node repeats these facts about the cluster, and they are recorded once. A stale node
      # may be cut off from the job, so what it says does not count.
      - record: welford:node_up
        expr: min by (job, node) (last_over_time(welford_node_up[1m]) and on (job, instance) welford:stale == 0)
      - record: welford:node_late
        expr: max by (job, node) (last_over_time(welford_node_late[1m]) and on (job, instance) welford:stale == 0)
      - record: welford:warnings
        expr: max by (job) (last_over_time(welford_warnings[1m]) and on (job, instance) welford:stale == 0)
      - record: welford:series_cap:ratio
        expr: |
          max by (job) (
            last_over_time(welford_series_cost[1m]) / last_over_time(welford_max_series[1m])
            and on (job, instance) welford:stale == 0)
      - record: welford:job_restarts
        expr: max by (job) (welford_job_restarts_total and on (job, instance) welford:stale == 0)

      # ---- Nodes. A fault that all of them have is one alert, with no `instance` ----

      # Under plain mpirun, a rank that dies ends every node, and none is left to report it.
      - alert: WelfordUnreachable
        expr: |
          welford:reachable == 0 and on (job) welford:reachable == 1
          or max by (job) (welford:reachable) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.instance "Every node" }} is out of reach for {{ $labels.job }}'

      - alert: WelfordStale
        expr: |
          welford:stale == 1 and on (job) welford:stale == 0
          or min by (job) (welford:stale) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.instance "Every node" }} gives stale answers'

      - alert: WelfordCannotCommit
        expr: last_over_time(welford_store_failing[1m]) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its store, and acknowledges nothing"

      - alert: WelfordNodeMissing
        expr: welford:node_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The job runs without {{ $labels.node }}"

      - alert: WelfordNodeLate
        expr: welford:node_late == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is late, so answers lack its newest samples"

      # Under plain mpirun the nodes restart with their job, which the next alert reports.
      - alert: WelfordNodeRestarting
        expr: welford:node_restarts:30m >= 3 and on (job) avg by (job) (welford:node_restarts:30m >= bool 3) <= 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes"

      # A node's restart makes two jobs, one without it and one with it. So five jobs are more than
      # two such restarts explain, and from the third the alert above names the node.
      - alert: WelfordJobRestarting
        expr: |
          changes(welford:job_restarts[30m]) >= 5 unless on (job) welford:node_restarts:30m >= 3
          or avg by (job) (welford:node_restarts:30m >= bool 3) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The job keeps restarting. The nodes' logs say why"

      # ---- The cluster. Each is one alert, whose text names the node to look at first ----

      # Some warnings stand for a week. Their number is a label, so that a further one is a new alert.
      - alert: WelfordStatusWarns
        expr: count_values by (job) ("warnings", welford:warnings > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            welford status has a warning
            {{- range printf "topk(1, last_over_time(welford_warnings{job=%q}[1m]) and welford:stale == 0)" $labels.job | query }},
            as told by {{ .Labels.instance }}{{ end }}

      # An exporter that is down on a thousand hosts is one alert too.
      - alert: WelfordSourceFailing
        expr: count by (job, kind, target) (last_over_time(welford_source_failing[1m]) == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The source {{ $labels.kind }}{{ with $labels.target }} {{ . }}{{ end }} fails on {{ $value }} of the nodes
            {{- range printf "topk(1, last_over_time(welford_source_failing{job=%q, kind=%q, target=%q}[1m]))" $labels.job $labels.kind $labels.target | query }},
            such as {{ .Labels.instance }}{{ end }}

      # The range is long because a node whose certificate has ended cannot be scraped.
      - alert: WelfordCertificateEnding
        expr: min by (job) (last_over_time(welford_certificate_end_timestamp_seconds[1h])) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ range printf "bottomk(1, last_over_time(welford_certificate_end_timestamp_seconds{job=%q}[1h]))" $labels.job | query -}}
            The certificate of {{ .Labels.instance }} ends at {{ humanizeTimestamp .Value }}{{ end }}

      # From 90% of the cap, a node refuses some new series.
      - alert: WelfordSeriesCapNear
        expr: 0.8 <= welford:series_cap:ratio < 1 unless on (job) welford:refused:rate5m{reason="series_limit"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The series take {{ humanizePercentage $value }} of --max-series"

      - alert: WelfordSeriesCapReached
        expr: max by (job) (welford:series_cap:ratio >= 1 or welford:refused:rate5m{reason="series_limit"} > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "New series are refused. welford status lists the names with the most"

      # A sender may repeat one bad line for ever. So bad input alerts only while there is over
      # twice as much as an hour before, and any other refusal for as long as it lasts.
      # `for` is longer than the rate's range, so that one mistyped request wakes nobody.
      - alert: WelfordRefusing
        expr: |
          welford:refused:rate5m{reason!="series_limit"} > 0
          unless welford:refused:rate5m <= 2 * avg_over_time(welford:refused:rate5m{
            reason=~"unsupported|malformed_line|line_.*|bad_.*|not_.*|key_too_long|too_many_tags|value_too_large|wrong_protocol"
          }[1h] offset 1h)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Input keeps being refused as {{ $labels.reason }}
            {{- range printf "topk(1, rate(welford_refused_total{job=%q, reason=%q}[5m]))" $labels.job $labels.reason | query }},
            most of all by {{ .Labels.instance }}{{ end }}

      # ---- The cluster's series ----

      # If no node has current answers, an alert above says so.
      - alert: WelfordSeriesMissing
        expr: |
          count by (job) (up{job=~"welford.*", job=~".*-(global|compare).*"})
          unless on (job) welford_answer_stale == 0
          and on () welford:stale == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} gets no current series from any of its targets"

      - alert: WelfordOddNodeOut
        expr: last_over_time(welford_score[1m]) and last_over_time(welford_odd[1m]) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} stands out in {{ $labels.name }}, with a score of {{ printf "%.1f" $value }}'
