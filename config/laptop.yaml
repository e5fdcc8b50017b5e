# yaml-language-server: $schema=schema.json
#
# For kubectl, helm and k9s on your own machine:
#
#   informerd serve --config config/laptop.yaml --write-kubeconfig ~/.kube/informerd \
#     --record ~/.local/state/informerd

# What an incident needs: workloads, pods, Services, nodes, ConfigMaps and Events. A running informerd
# follows changes to these lists.
presets: [core]
resources: [configmaps, events, horizontalpodautoscalers, replicationcontrollers]

# Any other type is cached and recorded from its first list.
onDemand: true

# Every process on this machine can then do all that you may.
allowWrites: true

memoryLimit: 1GB
