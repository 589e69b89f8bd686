# Records the cluster's series once, from the copies that prometheus.yml scrapes from several nodes.
# Test with: promtool test rules series_test.yml
#
# A scrape is dated by its start, and stored up to its timeout later. The offset is longer than that
# timeout, so no scrape arrives between two of these rules, and all of them read the same epoch.
groups:
  - name: welford-series
    rules:
      # The node whose copy is recorded, for each scrape job: the one with the newest epoch.
      #
      # A copy from before the last recorded one is never taken, since a count that falls looks like
      # a reset. Both its epoch and its time must say so: a cluster with no state folder numbers its
      # epochs anew, and a clock can be set back. A stale copy is taken only if no other will do,
      # and if both say that it is no older.
      - record: welford:source
        expr: |
          topk by (job) (1,
            scraped_welford_answer_epoch offset 15s
            and scraped_welford_answer_stale offset 15s == 0
            unless (
              scraped_welford_answer_epoch offset 15s
                < on (job) group_left max by (job) (last_over_time(welford_answer_epoch[1h]))
              and scraped_welford_answer_timestamp_seconds offset 15s
                < on (job) group_left max by (job) (last_over_time(welford_answer_timestamp_seconds[1h]))))
          or on (job) topk by (job) (1,
            scraped_welford_answer_epoch offset 15s
              >= on (job) group_left max by (job) (last_over_time(welford_answer_epoch[1h]))
            and scraped_welford_answer_timestamp_seconds offset 15s
              >= on (job) group_left max by (job) (last_over_time(welford_answer_timestamp_seconds[1h])))

      # Each `max` has a single value, and only drops the label `instance`.
      - record: welford_answer_epoch
        expr: max without (instance) (scraped_welford_answer_epoch offset 15s and on (job, instance) welford:source)
      - record: welford_answer_timestamp_seconds
        expr: max without (instance) (scraped_welford_answer_timestamp_seconds offset 15s and on (job, instance) welford:source)
      - record: welford_answer_stale
        expr: max without (instance) (scraped_welford_answer_stale offset 15s and on (job, instance) welford:source)
      - record: welford_answer_window_seconds
        expr: max without (instance) (scraped_welford_answer_window_seconds offset 15s and on (job, instance) welford:source)
      - record: welford_answer_covered_ratio
        expr: max without (instance) (scraped_welford_answer_covered_ratio offset 15s and on (job, instance) welford:source)
      - record: welford_count
        expr: max without (instance) (scraped_welford_count offset 15s and on (job, instance) welford:source)
      - record: welford_sum
        expr: max without (instance) (scraped_welford_sum offset 15s and on (job, instance) welford:source)
      - record: welford_mean
        expr: max without (instance) (scraped_welford_mean offset 15s and on (job, instance) welford:source)
      - record: welford_variance
        expr: max without (instance) (scraped_welford_variance offset 15s and on (job, instance) welford:source)
      - record: welford_stddev
        expr: max without (instance) (scraped_welford_stddev offset 15s and on (job, instance) welford:source)
      - record: welford_min
        expr: max without (instance) (scraped_welford_min offset 15s and on (job, instance) welford:source)
      - record: welford_max
        expr: max without (instance) (scraped_welford_max offset 15s and on (job, instance) welford:source)
      - record: welford_last
        expr: max without (instance) (scraped_welford_last offset 15s and on (job, instance) welford:source)
      - record: welford_rate
        expr: max without (instance) (scraped_welford_rate offset 15s and on (job, instance) welford:source)
      - record: welford_count_rate
        expr: max without (instance) (scraped_welford_count_rate offset 15s and on (job, instance) welford:source)
      - record: welford_last_sum
        expr: max without (instance) (scraped_welford_last_sum offset 15s and on (job, instance) welford:source)
      - record: welford_distinct
        expr: max without (instance) (scraped_welford_distinct offset 15s and on (job, instance) welford:source)
      - record: welford_quantile
        expr: max without (instance) (scraped_welford_quantile offset 15s and on (job, instance) welford:source)
      - record: welford_quantiles_covered
        expr: max without (instance) (scraped_welford_quantiles_covered offset 15s and on (job, instance) welford:source)
      - record: welford_quantiles_error
        expr: max without (instance) (scraped_welford_quantiles_error offset 15s and on (job, instance) welford:source)
      - record: welford_value
        expr: max without (instance) (scraped_welford_value offset 15s and on (job, instance) welford:source)
      - record: welford_score
        expr: max without (instance) (scraped_welford_score offset 15s and on (job, instance) welford:source)
      - record: welford_odd
        expr: max without (instance) (scraped_welford_odd offset 15s and on (job, instance) welford:source)
