# promtool test rules deploy/monitoring/alerts-test.yaml
#
# In each case the instance `good` comes close, and no alert is expected of it.
rule_files: [alerts.yaml]

tests:
  - name: InformerdDown
    input_series:
      - series: up{instance="bad", job="informerd"}
        values: 1 0x10
      - series: up{instance="good", job="informerd"}
        values: 1 0 0 0 1x7
      - series: up{instance="good", job="other"}
        values: 0x11
    alert_rule_test:
      - {alertname: InformerdDown, eval_time: 4m}
      - alertname: InformerdDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, job: informerd}
            exp_annotations:
              summary: bad can't be scraped.

  - name: InformerdNotReady
    input_series:
      - series: informerd_ready{instance="bad"}
        values: 0x15
      - series: informerd_ready{instance="good"}
        values: 0x8 1x6
    alert_rule_test:
      - {alertname: InformerdNotReady, eval_time: 8m}
      - alertname: InformerdNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad is not ready. `informerd check` says why.

  - name: InformerdCacheDown
    input_series:
      - series: informerd_cache_up{instance="bad", resource="pods"}
        values: 1 0x10
      - series: informerd_cache_up{instance="good", resource="pods"}
        values: 1 0 0 0 1x7
    alert_rule_test:
      - {alertname: InformerdCacheDown, eval_time: 4m}
      - alertname: InformerdCacheDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, resource: pods}
            exp_annotations:
              summary: bad sends reads of pods to the apiserver.

  - name: InformerdUpstreamSilent
    input_series:
      - series: informerd_cache_silence_seconds{instance="bad", resource="pods"}
        values: 0+60x10
      - series: informerd_cache_silence_seconds{instance="good", resource="pods"}
        values: 50x10
      - series: informerd_cache_silence_seconds{instance="bad", resource="nodes"}
        values: 1x10
    alert_rule_test:
      - {alertname: InformerdUpstreamSilent, eval_time: 3m}
      - alertname: InformerdUpstreamSilent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: bad has a cache that doesn't hear from the apiserver.

  - name: InformerdCacheLagging
    input_series:
      - series: informerd_cache_lag_limit_seconds{instance="bad"}
        values: 30x10
      - series: informerd_cache_lag_limit_seconds{instance="good"}
        values: 30x10
      - series: informerd_cache_lag_seconds{instance="bad", resource="pods"}
        values: 0+60x10
      - series: informerd_cache_idle{instance="bad", resource="pods"}
        values: 0x10
      - series: informerd_cache_lag_seconds{instance="good", resource="pods"}
        values: 25x10
      - series: informerd_cache_lag_seconds{instance="good", resource="nodes"}
        values: 0+60x10
      - series: informerd_cache_idle{instance="good", resource="nodes"}
        values: 1x10
    alert_rule_test:
      - {alertname: InformerdCacheLagging, eval_time: 2m}
      - alertname: InformerdCacheLagging
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, resource: pods}
            exp_annotations:
              summary: bad can't prove its cache of pods current.

  - name: InformerdCacheDiffered
    input_series:
      - series: informerd_cache_verifications_total{instance="bad", resource="pods", result="different"}
        values: 0x4 1x5
      - series: informerd_cache_verifications_total{instance="good", resource="pods", result="same"}
        values: 0+1x10
    alert_rule_test:
      - {alertname: InformerdCacheDiffered, eval_time: 3m}
      - alertname: InformerdCacheDiffered
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, resource: pods, result: different}
            exp_annotations:
              summary: bad had pods that differed from the apiserver's.

  - name: InformerdRelistingOften
    input_series:
      - series: informerd_cache_relists_total{instance="bad", resource="pods"}
        values: 0+1x30
      - series: informerd_cache_relists_total{instance="good", resource="pods"}
        values: 100 101 102 103x27
    alert_rule_test:
      - {alertname: InformerdRelistingOften, eval_time: 3m}
      - alertname: InformerdRelistingOften
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, resource: pods}
            exp_annotations:
              summary: bad keeps listing pods, which ends its clients' watches.

  - name: InformerdFallingBack
    input_series:
      - series: informerd_requests_total{instance="bad"}
        values: 0+100x20
      - series: informerd_requests_total{instance="good"}
        values: 0+100x20
      - series: informerd_forwarded_total{instance="bad", reason="stale"}
        values: 0+20x20
      - series: informerd_forwarded_total{instance="good", reason="stale"}
        values: 0+5x20
      - series: informerd_forwarded_total{instance="good", reason="write"}
        values: 0+80x20
    alert_rule_test:
      - {alertname: InformerdFallingBack, eval_time: 9m}
      - alertname: InformerdFallingBack
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad forwards over a tenth of its requests for want of a working cache.

  - name: InformerdSlowHits
    input_series:
      - series: informerd_request_duration_seconds_bucket{instance="bad", outcome="hit", le="0.1"}
        values: 0+900x20
      - series: informerd_request_duration_seconds_bucket{instance="good", outcome="hit", le="0.1"}
        values: 0+995x20
      - series: informerd_request_duration_seconds_bucket{instance="bad", outcome="hit", le="1"}
        values: 0+1000x20
      - series: informerd_request_duration_seconds_bucket{instance="good", outcome="hit", le="1"}
        values: 0+1000x20
      - series: informerd_request_duration_seconds_bucket{instance="bad", outcome="hit", le="+Inf"}
        values: 0+1000x20
      - series: informerd_request_duration_seconds_bucket{instance="good", outcome="hit", le="+Inf"}
        values: 0+1000x20
      - series: informerd_request_duration_seconds_bucket{instance="good", outcome="forwarded", le="+Inf"}
        values: 0+1000x20
    alert_rule_test:
      - {alertname: InformerdSlowHits, eval_time: 9m}
      - alertname: InformerdSlowHits
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad takes over half a second to begin one hit in a hundred.

  - name: InformerdMemoryNearLimit
    input_series:
      - series: informerd_memory_bytes{instance="bad"}
        values: 900x20
      - series: informerd_memory_bytes{instance="good"}
        values: 800x20
      - series: informerd_memory_limit_bytes{instance="bad"}
        values: 1000x20
      - series: informerd_memory_limit_bytes{instance="good"}
        values: 1000x20
    alert_rule_test:
      - {alertname: InformerdMemoryNearLimit, eval_time: 14m}
      - alertname: InformerdMemoryNearLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad may soon compress or drop a cache. Raise its memory limit.

  - name: InformerdReviewsFailing
    input_series:
      - series: informerd_reviews_total{instance="bad", result="denied"}
        values: 0+90x20
      - series: informerd_reviews_total{instance="good", result="denied"}
        values: 0+99x20
      - series: informerd_reviews_total{instance="bad", result="failed"}
        values: 0+10x20
      - series: informerd_reviews_total{instance="good", result="failed"}
        values: 0+1x20
    alert_rule_test:
      - {alertname: InformerdReviewsFailing, eval_time: 9m}
      - alertname: InformerdReviewsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad can't get its callers reviewed, and so forwards their reads.
