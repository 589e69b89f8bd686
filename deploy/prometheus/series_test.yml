# A value is one scrape, 15 s after the last, and `stale` is one that failed. The rules record each
# scrape 15 s later.
rule_files: [recording/series.yml]
evaluation_interval: 15s

tests:
  - name: the newest copy is recorded once, and another takes over when its node is lost
    interval: 15s
    input_series:
      - {series: 'scraped_welford_answer_epoch{job="g", instance="a"}', values: "10 20 stale"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="a"}', values: "10 20 stale"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="a"}', values: "0 0 stale"}
      - {series: 'scraped_welford_count{job="g", instance="a"}', values: "100 200 stale"}
      - {series: 'scraped_welford_answer_epoch{job="g", instance="b"}', values: "9 20 30"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="b"}', values: "9 20 30"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="b"}', values: "0 0 0"}
      - {series: 'scraped_welford_count{job="g", instance="b"}', values: "90 200 300"}
    promql_expr_test:
      - {eval_time: 15s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 100}]}
      - {eval_time: 30s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 200}]}
      - {eval_time: 45s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 300}]}

  - name: a copy from before the last recorded one is passed over
    interval: 15s
    input_series:
      - {series: 'scraped_welford_answer_epoch{job="g", instance="a"}', values: "10 stale"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="a"}', values: "10 stale"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="a"}', values: "0 stale"}
      - {series: 'scraped_welford_count{job="g", instance="a"}', values: "100 stale"}
      - {series: 'scraped_welford_answer_epoch{job="g", instance="b"}', values: "9 9 11"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="b"}', values: "9 9 11"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="b"}', values: "0 0 0"}
      - {series: 'scraped_welford_count{job="g", instance="b"}', values: "90 90 110"}
    promql_expr_test:
      - {eval_time: 30s, expr: welford_count, exp_samples: []}
      - {eval_time: 45s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 110}]}

  - name: a node that is cut off is never recorded, and the last state of a cluster with no job is
    interval: 15s
    input_series:
      - {series: 'scraped_welford_answer_epoch{job="g", instance="a"}', values: "10 stale 15 15"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="a"}', values: "10 stale 15 15"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="a"}', values: "0 stale 1 1"}
      - {series: 'scraped_welford_count{job="g", instance="a"}', values: "100 stale 150 150"}
      - {series: 'scraped_welford_answer_epoch{job="g", instance="b"}', values: "5x3"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="b"}', values: "5x3"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="b"}', values: "1x3"}
      - {series: 'scraped_welford_count{job="g", instance="b"}', values: "50x3"}
    promql_expr_test:
      - {eval_time: 15s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 100}]}
      - {eval_time: 30s, expr: welford_count, exp_samples: []}
      - {eval_time: 45s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 150}]}
      - {eval_time: 60s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 150}]}

  - name: a cluster that starts anew is followed, though a stale node has a higher epoch
    interval: 15s
    input_series:
      - {series: 'scraped_welford_answer_epoch{job="g", instance="a"}', values: "900 2 stale"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="a"}', values: "10 20 stale"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="a"}', values: "0 0 stale"}
      - {series: 'scraped_welford_count{job="g", instance="a"}', values: "100 7 stale"}
      - {series: 'scraped_welford_answer_epoch{job="g", instance="b"}', values: "900 900"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="b"}', values: "10 10"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="b"}', values: "0 1"}
      - {series: 'scraped_welford_count{job="g", instance="b"}', values: "100 100"}
    promql_expr_test:
      - {eval_time: 30s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 7}]}
      - {eval_time: 45s, expr: welford_count, exp_samples: []}

  - name: a clock that is set back leaves no gap
    interval: 15s
    input_series:
      - {series: 'scraped_welford_answer_epoch{job="g", instance="a"}', values: "10 20"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="a"}', values: "900 20"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="a"}', values: "0 0"}
      - {series: 'scraped_welford_count{job="g", instance="a"}', values: "100 200"}
    promql_expr_test:
      - {eval_time: 30s, expr: welford_count, exp_samples: [{labels: 'welford_count{job="g"}', value: 200}]}

  - name: each scrape job has a source of its own
    interval: 15s
    input_series:
      - {series: 'scraped_welford_answer_epoch{job="g", instance="a"}', values: "10"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="a"}', values: "10"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="a"}', values: "0"}
      - {series: 'scraped_welford_answer_epoch{job="g", instance="b"}', values: "9"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="b"}', values: "9"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="b"}', values: "0"}
      - {series: 'scraped_welford_answer_epoch{job="h", instance="a"}', values: "7"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="h", instance="a"}', values: "7"}
      - {series: 'scraped_welford_answer_stale{job="h", instance="a"}', values: "0"}
      - {series: 'scraped_welford_answer_epoch{job="h", instance="b"}', values: "8"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="h", instance="b"}', values: "8"}
      - {series: 'scraped_welford_answer_stale{job="h", instance="b"}', values: "0"}
    promql_expr_test:
      - {eval_time: 15s, expr: "welford:source", exp_samples: [{labels: 'welford:source{job="g", instance="a"}', value: 10}, {labels: 'welford:source{job="h", instance="b"}', value: 8}]}

  - name: every family is from the source's scrape, and not from its next one
    interval: 15s
    input_series:
      - {series: 'scraped_welford_answer_epoch{job="g", instance="a"}', values: "10 99"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="a"}', values: "11 99"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="a"}', values: "0 99"}
      - {series: 'scraped_welford_answer_window_seconds{job="g", instance="a"}', values: "60 99"}
      - {series: 'scraped_welford_answer_covered_ratio{job="g", instance="a"}', values: "1 99"}
      - {series: 'scraped_welford_count{job="g", instance="a"}', values: "2 99"}
      - {series: 'scraped_welford_sum{job="g", instance="a"}', values: "8 99"}
      - {series: 'scraped_welford_mean{job="g", instance="a"}', values: "4 99"}
      - {series: 'scraped_welford_variance{job="g", instance="a"}', values: "9 99"}
      - {series: 'scraped_welford_stddev{job="g", instance="a"}', values: "3 99"}
      - {series: 'scraped_welford_min{job="g", instance="a"}', values: "1 99"}
      - {series: 'scraped_welford_max{job="g", instance="a"}', values: "7 99"}
      - {series: 'scraped_welford_last{job="g", instance="a"}', values: "7 99"}
      - {series: 'scraped_welford_rate{job="g", instance="a"}', values: "0.125 99"}
      - {series: 'scraped_welford_count_rate{job="g", instance="a"}', values: "0.03 99"}
      - {series: 'scraped_welford_last_sum{job="g", instance="a"}', values: "14 99"}
      - {series: 'scraped_welford_distinct{job="g", instance="a"}', values: "6 99"}
      - {series: 'scraped_welford_quantile{job="g", instance="a", quantile="0.5"}', values: "1.5 99"}
      - {series: 'scraped_welford_quantile{job="g", instance="a", quantile="0.99"}', values: "6.5 99"}
      - {series: 'scraped_welford_quantiles_covered{job="g", instance="a"}', values: "0.5 99"}
      - {series: 'scraped_welford_quantiles_error{job="g", instance="a"}', values: "0.045 99"}
      - {series: 'scraped_welford_value{job="g", instance="a"}', values: "4.5 99"}
      - {series: 'scraped_welford_score{job="g", instance="a"}', values: "5 99"}
      - {series: 'scraped_welford_odd{job="g", instance="a"}', values: "1 99"}
      - {series: 'scraped_welford_answer_epoch{job="g", instance="b"}', values: "9"}
      - {series: 'scraped_welford_answer_timestamp_seconds{job="g", instance="b"}', values: "9"}
      - {series: 'scraped_welford_answer_stale{job="g", instance="b"}', values: "0"}
      - {series: 'scraped_welford_sum{job="g", instance="b"}', values: "50"}
      - {series: 'scraped_welford_mean{job="g", instance="b"}', values: "50"}
    promql_expr_test:
      - eval_time: 15s
        expr: '{__name__=~"welford_.*"}'
        exp_samples:
          - {labels: 'welford_answer_epoch{job="g"}', value: 10}
          - {labels: 'welford_answer_timestamp_seconds{job="g"}', value: 11}
          - {labels: 'welford_answer_stale{job="g"}', value: 0}
          - {labels: 'welford_answer_window_seconds{job="g"}', value: 60}
          - {labels: 'welford_answer_covered_ratio{job="g"}', value: 1}
          - {labels: 'welford_count{job="g"}', value: 2}
          - {labels: 'welford_sum{job="g"}', value: 8}
          - {labels: 'welford_mean{job="g"}', value: 4}
          - {labels: 'welford_variance{job="g"}', value: 9}
          - {labels: 'welford_stddev{job="g"}', value: 3}
          - {labels: 'welford_min{job="g"}', value: 1}
          - {labels: 'welford_max{job="g"}', value: 7}
          - {labels: 'welford_last{job="g"}', value: 7}
          - {labels: 'welford_rate{job="g"}', value: 0.125}
          - {labels: 'welford_count_rate{job="g"}', value: 0.03}
          - {labels: 'welford_last_sum{job="g"}', value: 14}
          - {labels: 'welford_distinct{job="g"}', value: 6}
          - {labels: 'welford_quantile{job="g", quantile="0.5"}', value: 1.5}
          - {labels: 'welford_quantile{job="g", quantile="0.99"}', value: 6.5}
          - {labels: 'welford_quantiles_covered{job="g"}', value: 0.5}
          - {labels: 'welford_quantiles_error{job="g"}', value: 0.045}
          - {labels: 'welford_value{job="g"}', value: 4.5}
          - {labels: 'welford_score{job="g"}', value: 5}
          - {labels: 'welford_odd{job="g"}', value: 1}
