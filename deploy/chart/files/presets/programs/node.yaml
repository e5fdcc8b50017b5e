# scripts/generate makes this file from crates/informerd/presets/programs/node.yaml.
# What a kubelet and kube-proxy list and watch. $NODE stands for --node-name: the Node authorizer
# lets a node list only its own pods and itself.
- name: pods.
  fieldSelector: spec.nodeName=$NODE
- name: nodes.
  fieldSelector: metadata.name=$NODE
- services.
- csidrivers.storage.k8s.io
- endpointslices.discovery.k8s.io
- runtimeclasses.node.k8s.io
- servicecidrs.networking.k8s.io
