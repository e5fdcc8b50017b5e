# yaml-language-server: $schema=schema.json
#
# A service for many callers, each of whom gets what the apiserver would give them.
# docs/security.md has the RBAC.

auth: caller
listen: 0.0.0.0:8443

# Reloaded when they change.
tlsCert: /etc/informerd/tls/tls.crt
tlsKey: /etc/informerd/tls/tls.key

# A change of the types, their indexes or the limits applies without a restart.
resources: [pods, nodes, services, endpointslices.discovery.k8s.io, "*.apps"]

# A revoked right stops new reads within the first, and open watches within both together.
authTtl: 10s
reauthorizeWatches: 15m

# Hits never reach the apiserver's audit log.
accessLog: true
logFormat: json
