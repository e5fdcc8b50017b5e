# Deployment: a few replicas for the whole cluster. DaemonSet: one on each node, for its pods.
kind: Deployment
replicas: 2

image:
  repository: informerd
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# informerd's configuration file. The chart itself sets the addresses, TLS and `auth: caller`.
config:
  # The role is made from these, so spell each as PLURAL, PLURAL.GROUP or *.GROUP.
  resources: [pods, services, endpointslices.discovery.k8s.io]
  logFormat: json

# One of secretName and certManager.issuerRef is required.
tls:
  # A Secret with tls.crt and tls.key, for the Service's name.
  secretName: ""
  certManager:
    # Such as {kind: ClusterIssuer, name: internal}.
    issuerRef: {}
    # Besides the Service's.
    dnsNames: []
  # A ConfigMap whose ca.crt signs client certificates, such as kube-root-ca.crt. It needs
  # rbac.impersonate. Tokens work without it.
  clientCAConfigMap: ""

rbac:
  create: true
  # Cluster-wide, for what the chart can't work out, such as presets. `informerd rbac` prints them.
  extraRules: []
  # The names in the client certificates that are to work. "*" is any, and as good as cluster-admin.
  impersonate:
    users: []
    groups: []

serviceAccount:
  create: true
  # The release's full name if empty.
  name: ""

service:
  type: ClusterIP
  port: 443
  # A client reads its own writes only on the instance that took them.
  sessionAffinity: ClientIP
  annotations: {}

# Use "[::]" if pods have IPv6 addresses.
bindAddress: 0.0.0.0

# How long an instance that is to stop keeps listening, while the nodes take it out of the Service.
preStopSeconds: 5

# Only for a Deployment.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Ingress only: no selector can name the apiserver.
networkPolicy:
  enabled: false
  # Who may reach the API, and who the metrics. An empty list is nobody.
  clients:
    - namespaceSelector: {}
  scrapers:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

resources:
  requests:
    cpu: 100m
    memory: 512Mi
  limits:
    # The caches keep to 70% of this.
    memory: 512Mi

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
