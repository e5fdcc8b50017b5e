# yaml-language-server: $schema=schema.json
#
# Beside an application that reads its own namespace, and must ride out a control plane outage.
# informerd uses the pod's service account, which needs list and watch on these types.

listen: 127.0.0.1:8001
resources: [pods, configmaps, endpointslices.discovery.k8s.io]
namespaces: [default]

# Answers then carry a Warning and an Age.
serveStale: 1h

logFormat: json
