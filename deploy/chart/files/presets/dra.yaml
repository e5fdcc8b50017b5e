# scripts/generate makes this file from crates/informerd/presets/dra.yaml.
- name: resourceclaims.resource.k8s.io
  indexes:
    consumer: status.reservedFor[*].uid
    driver: status.allocation.devices.results[*].driver
    pool: status.allocation.devices.results[*].pool
- resourceclaimtemplates.resource.k8s.io

# Until Kubernetes 1.31.
- name: podschedulings.resource.k8s.io
  indexes: {node: spec.selectedNode}
- name: podschedulingcontexts.resource.k8s.io
  indexes: {node: spec.selectedNode}
- name: resourceclasses.resource.k8s.io
  indexes: {driver: driverName}

# Their successors.
- deviceclasses.resource.k8s.io
- name: resourceslices.resource.k8s.io
  indexes: {pool: spec.pool.name}
- devicetaintrules.resource.k8s.io
