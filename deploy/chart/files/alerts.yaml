# scripts/generate makes this file from deploy/monitoring/alerts.yaml.
# Under --contexts, an alert about one cluster has the label `cluster`.
groups:
  - name: informerd
    rules:
      - alert: InformerdDown
        expr: up{job="informerd"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't be scraped."

      - alert: InformerdNotReady
        expr: informerd_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. `informerd check` says why."

      - alert: InformerdCacheDown
        expr: informerd_cache_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sends reads of {{ $labels.resource }} to the apiserver."

      # Under --serve-stale a cache stays up through an outage, so only this tells.
      - alert: InformerdUpstreamSilent
        expr: max by (job, instance, cluster) (informerd_cache_silence_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has a cache that doesn't hear from the apiserver."

      # An idle cache is proved current only at its next read, so its lag means nothing.
      - alert: InformerdCacheLagging
        expr: |
          informerd_cache_lag_seconds > on (job, instance) group_left informerd_cache_lag_limit_seconds
            unless informerd_cache_idle == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't prove its cache of {{ $labels.resource }} current."

      - alert: InformerdCacheDiffered
        expr: increase(informerd_cache_verifications_total{result="different"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} had {{ $labels.resource }} that differed from the apiserver's."

      - alert: InformerdRelistingOften
        expr: increase(informerd_cache_relists_total[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps listing {{ $labels.resource }}, which ends its clients' watches."

      # Only the reasons that an instance in good health doesn't have. Writes, strict reads and types
      # that nobody named are forwarded by design.
      - alert: InformerdFallingBack
        expr: |
          sum by (job, instance, cluster) (rate(informerd_forwarded_total{reason=~"syncing|stale|memory"}[5m]))
            / sum by (job, instance, cluster) (rate(informerd_requests_total[5m]))
            > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} forwards over a tenth of its requests for want of a working cache."

      - alert: InformerdSlowHits
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, cluster, le) (rate(informerd_request_duration_seconds_bucket{outcome="hit"}[5m]))
          ) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over half a second to begin one hit in a hundred."

      - alert: InformerdMemoryNearLimit
        expr: informerd_memory_bytes / informerd_memory_limit_bytes > 0.85
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} may soon compress or drop a cache. Raise its memory limit."

      - alert: InformerdReviewsFailing
        expr: |
          sum by (job, instance, cluster) (rate(informerd_reviews_total{result="failed"}[5m]))
            / sum by (job, instance, cluster) (rate(informerd_reviews_total[5m]))
            > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't get its callers reviewed, and so forwards their reads."
