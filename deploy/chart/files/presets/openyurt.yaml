# scripts/generate makes this file from crates/informerd/presets/openyurt.yaml.
- name: endpoints.
  indexes:
    node: subsets[*].*[*].nodeName
- name: endpointslices.discovery.k8s.io
  indexes:
    service: metadata.labels['kubernetes.io/service-name']
    node: endpoints[*].nodeName
- name: services.
  indexes:
    topology: metadata.annotations['openyurt.io/topologyKeys']
- name: nodes.
  indexes:
    pool: metadata.labels['apps.openyurt.io/nodepool']
- name: nodepools.apps.openyurt.io
  indexes:
    node: status.nodes
- name: nodebuckets.apps.openyurt.io
  indexes:
    node: nodes[*].name
