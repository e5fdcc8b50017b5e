# scripts/generate makes this file from crates/informerd/presets/spark.yaml.
- name: resourcereservations.sparkscheduler.palantir.com
  indexes:
    node: spec.reservations.*.node
    pod: status.pods.*
- name: demands.scaler.palantir.com
  indexes:
    instance-group: spec.instance-group
    phase: status.phase
