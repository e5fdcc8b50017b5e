# A key that is left blank has its default. Within `config` and `resources`, it removes the chart's.

# For a chart that depends on this one, with `condition: informerd.enabled`.
enabled: true

# Deployment: a few replicas for the whole cluster. StatefulSet: the same, each with a volume for its
# caches. DaemonSet: one on each node, for its pods.
kind: Deployment
replicas: 2

# New pods in namespaces with the label informerd.io/route=true use this release, unless they have
# the label informerd.io/route=false. Only one release in a cluster can do that.
routing:
  enabled: false
  # When to look for a change of the cluster's own authority, which those pods also trust.
  schedule: "17 * * * *"

# Scales the replicas by their CPU, in place of `replicas`. Each replica holds all the caches.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 5
  # Of resources.requests.cpu.
  targetCPUUtilizationPercentage: 80

# The name of the objects. If empty, it is the release's, with -informerd added if it lacks that.
fullnameOverride: ""
# For every object, and for the pods.
commonLabels: {}

image:
  repository: informerd
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:4f0c...; it then decides which image runs.
  digest: ""
  pullPolicy: IfNotPresent
  # The same as imagePullSecrets.
  pullSecrets: []
# Such as [{name: registry}].
imagePullSecrets: []

# informerd's configuration file. The chart itself sets the addresses, TLS and `auth: caller`.
config:
  # The roles are made from resources, presets and indexes. Write a custom type as PLURAL.GROUP.
  resources: [pods, services, endpointslices.discovery.k8s.io]
  logFormat: json

# A volume for --cache-dir, such as {emptyDir: {}} or {persistentVolumeClaim: {claimName: informerd}}.
cacheVolume: {}
# Only for a StatefulSet without cacheVolume: each replica's claim. Kubernetes lets no upgrade change it.
cacheClaim:
  # The files take no more than the caches' memory.
  size: 1Gi
  # The cluster's default if empty.
  storageClassName: ""

# Without secretName and certManager.issuerRef, a Job makes a certificate and keeps it.
tls:
  # A Secret with tls.crt and tls.key, for the Service's name.
  secretName: ""
  certManager:
    # Such as {kind: ClusterIssuer, name: internal}.
    issuerRef: {}
    # The same as tls.dnsNames.
    dnsNames: []
  # Names for the chart's or cert-manager's certificate, besides the Service's.
  dnsNames: []
  # With secretName or certManager: the PEM of the authority that clients are to trust.
  ca: ""
  # A ConfigMap whose ca.crt signs client certificates, such as kube-root-ca.crt. It needs
  # rbac.impersonate. Tokens work without it.
  clientCAConfigMap: ""

# The release's namespace and each of these get a ConfigMap NAME-client, with ca.crt and a kubeconfig.
clientNamespaces: []

rbac:
  create: true
  # Cluster-wide, for what the chart can't work out, such as the custom types of config.onDemand.
  extraRules: []
  # Who may read the status and the metrics, such as [{kind: Group, name: platform}].
  statusReaders: []
  # The names in the client certificates that are to work. "*" is any, and as good as cluster-admin.
  impersonate:
    users: []
    groups: []

# The Jobs that check the configuration and make the certificate. They run as your service account,
# if the chart creates none.
jobs:
  # Without the roles, grant what `helm template` prints for them.
  createRoles: true
  # Not those of the instances, by which a mesh may add a proxy that never exits.
  podAnnotations: {}
  podLabels: {}

serviceAccount:
  create: true
  # The release's full name if empty.
  name: ""
  annotations: {}

service:
  type: ClusterIP
  port: 443
  # A client reads its own writes only on the instance that took them.
  sessionAffinity: ClientIP
  annotations: {}

# Use "[::]" if pods have IPv6 addresses.
bindAddress: 0.0.0.0
containerPorts:
  https: 8443
  # The probes and the metrics.
  admin: 8002
# It needs the Pod Security level `privileged`.
hostNetwork: false

# How long an instance that is to stop keeps listening, while the nodes take it out of the Service.
preStopSeconds: 5

# Not for a DaemonSet.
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

# The alerts of deploy/monitoring, for the Prometheus operator.
prometheusRule:
  enabled: false
  labels: {}

resources:
  requests:
    cpu: 100m
    memory: 512Mi
  limits:
    # The caches keep to 70% of this.
    memory: 512Mi

# Both are laid over settings that meet the Pod Security level `restricted`.
podSecurityContext: {}
securityContext: {}

extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Replicas are spread over the nodes by default. labelSelector defaults to the release's pods.
topologySpreadConstraints: []
