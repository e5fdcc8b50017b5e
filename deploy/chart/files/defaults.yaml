# scripts/generate makes this file from deploy/chart/values.yaml.
enabled: true
kind: Deployment
replicas: 2
routing:
  enabled: false
  schedule: "17 * * * *"
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 5
  targetCPUUtilizationPercentage: 80
fullnameOverride: ""
commonLabels: {}
image:
  repository: informerd
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
imagePullSecrets: []
config:
  resources: [pods, services, endpointslices.discovery.k8s.io]
  logFormat: json
cacheVolume: {}
cacheClaim:
  size: 1Gi
  storageClassName: ""
tls:
  secretName: ""
  certManager:
    issuerRef: {}
    dnsNames: []
  dnsNames: []
  ca: ""
  clientCAConfigMap: ""
clientNamespaces: []
rbac:
  create: true
  extraRules: []
  statusReaders: []
  impersonate:
    users: []
    groups: []
jobs:
  createRoles: true
  podAnnotations: {}
  podLabels: {}
serviceAccount:
  create: true
  name: ""
  annotations: {}
service:
  type: ClusterIP
  port: 443
  sessionAffinity: ClientIP
  annotations: {}
bindAddress: 0.0.0.0
containerPorts:
  https: 8443
  admin: 8002
hostNetwork: false
preStopSeconds: 5
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
networkPolicy:
  enabled: false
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
prometheusRule:
  enabled: false
  labels: {}
resources:
  requests:
    cpu: 100m
    memory: 512Mi
  limits:
    memory: 512Mi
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
topologySpreadConstraints: []
