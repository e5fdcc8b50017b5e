# yaml-language-server: $schema=schema.json
#
# For kubectl, helm and k9s on your own machine:
#
#   informerd serve --config config/laptop.yaml --write-kubeconfig ~/.kube/informerd

# Warm from the start. A running informerd follows changes to this list.
resources: [pods, deployments.apps, nodes, namespaces]

# Any other type is cached from its first list, until it has been idle for ten minutes.
onDemand: true

# Every process on this machine can then do all that you may.
allowWrites: true

memoryLimit: 1GB
