resources: [pods]
namespaces: [shop]

# Ride out a control plane outage.
serveStale: 1h

logFormat: json
