# For the jobs of prometheus.yml. Test with: promtool test rules alerts_test.yml
groups:
  - name: welford
    rules:
      # Under plain mpirun, a rank that dies ends every node, and none is left to report it.
      - alert: WelfordUnreachable
        expr: up{job=~"welford.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped for {{ $labels.job }}"

      # A stale node may be cut off from the job, so its list of the nodes does not count.
      - alert: WelfordNodeMissing
        expr: min without (instance) (welford_node_up unless on (instance) welford_stale == 1) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The job runs without {{ $labels.node }}"

      - alert: WelfordNodeLate
        expr: max without (instance) (welford_node_late) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is late, so answers lack its newest samples"

      - alert: WelfordStatusWarns
        expr: max without (instance) (welford_warnings) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "welford status has a warning, such as of a lost voter or a loss of samples"

      - alert: WelfordStale
        expr: welford_stale == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gives stale answers"

      - alert: WelfordCannotCommit
        expr: welford_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its store, and acknowledges nothing"

      # `for` is longer than the rate's range, so that one mistyped request wakes nobody.
      - alert: WelfordRefusing
        expr: rate(welford_refused_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing input: {{ $labels.reason }}"

      - alert: WelfordOddNodeOut
        expr: welford_score and welford_odd == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} stands out in {{ $labels.name }}, with a score of {{ printf "%.1f" $value }}'
