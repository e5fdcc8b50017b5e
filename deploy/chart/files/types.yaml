# What a role needs to know of a type, since a template can't ask discovery. By group and plural.
# A built-in type has `names`, its kind and its short names, and may be written without its group.
"":
  configmaps: {names: [configmap, cm]}
  endpoints: {names: [endpoints, ep]}
  events: {names: [event, ev]}
  limitranges: {names: [limitrange, limits]}
  namespaces: {names: [namespace, ns], clusterScoped: true}
  nodes: {names: [node, "no"], clusterScoped: true}
  persistentvolumeclaims: {names: [persistentvolumeclaim, pvc]}
  persistentvolumes: {names: [persistentvolume, pv], clusterScoped: true}
  pods: {names: [pod, po]}
  podtemplates: {names: [podtemplate]}
  replicationcontrollers: {names: [replicationcontroller, rc]}
  resourcequotas: {names: [resourcequota, quota]}
  secrets: {names: [secret]}
  serviceaccounts: {names: [serviceaccount, sa]}
  services: {names: [service, svc]}
admissionregistration.k8s.io:
  mutatingadmissionpolicies: {names: [mutatingadmissionpolicy], clusterScoped: true}
  mutatingadmissionpolicybindings: {names: [mutatingadmissionpolicybinding], clusterScoped: true}
  mutatingwebhookconfigurations: {names: [mutatingwebhookconfiguration], clusterScoped: true}
  validatingadmissionpolicies: {names: [validatingadmissionpolicy], clusterScoped: true}
  validatingadmissionpolicybindings: {names: [validatingadmissionpolicybinding], clusterScoped: true}
  validatingwebhookconfigurations: {names: [validatingwebhookconfiguration], clusterScoped: true}
apiextensions.k8s.io:
  customresourcedefinitions: {names: [customresourcedefinition, crd, crds], clusterScoped: true}
apiregistration.k8s.io:
  apiservices: {names: [apiservice], clusterScoped: true}
apps:
  controllerrevisions: {names: [controllerrevision]}
  daemonsets: {names: [daemonset, ds]}
  deployments: {names: [deployment, deploy]}
  replicasets: {names: [replicaset, rs]}
  statefulsets: {names: [statefulset, sts]}
autoscaling:
  horizontalpodautoscalers: {names: [horizontalpodautoscaler, hpa]}
batch:
  cronjobs: {names: [cronjob, cj]}
  jobs: {names: [job]}
certificates.k8s.io:
  certificatesigningrequests: {names: [certificatesigningrequest, csr], clusterScoped: true}
  clustertrustbundles: {names: [clustertrustbundle], clusterScoped: true}
  podcertificaterequests: {names: [podcertificaterequest]}
coordination.k8s.io:
  leasecandidates: {names: [leasecandidate]}
  leases: {names: [lease]}
discovery.k8s.io:
  endpointslices: {names: [endpointslice]}
events.k8s.io:
  events: {names: [event, ev]}
flowcontrol.apiserver.k8s.io:
  flowschemas: {names: [flowschema], clusterScoped: true}
  prioritylevelconfigurations: {names: [prioritylevelconfiguration], clusterScoped: true}
internal.apiserver.k8s.io:
  storageversions: {names: [storageversion], clusterScoped: true}
networking.k8s.io:
  ingressclasses: {names: [ingressclass], clusterScoped: true}
  ingresses: {names: [ingress, ing]}
  ipaddresses: {names: [ipaddress, ip], clusterScoped: true}
  networkpolicies: {names: [networkpolicy, netpol]}
  servicecidrs: {names: [servicecidr], clusterScoped: true}
node.k8s.io:
  runtimeclasses: {names: [runtimeclass], clusterScoped: true}
policy:
  poddisruptionbudgets: {names: [poddisruptionbudget, pdb]}
rbac.authorization.k8s.io:
  clusterrolebindings: {names: [clusterrolebinding], clusterScoped: true}
  clusterroles: {names: [clusterrole], clusterScoped: true}
  rolebindings: {names: [rolebinding]}
  roles: {names: [role]}
resource.k8s.io:
  deviceclasses: {names: [deviceclass], clusterScoped: true}
  devicetaintrules: {names: [devicetaintrule], clusterScoped: true}
  resourceclaims: {names: [resourceclaim]}
  resourceclaimtemplates: {names: [resourceclaimtemplate]}
  resourcepoolstatusrequests: {names: [resourcepoolstatusrequest], clusterScoped: true}
  resourceslices: {names: [resourceslice], clusterScoped: true}
  resourceclasses: {clusterScoped: true}
scheduling.k8s.io:
  podgroups: {names: [podgroup]}
  priorityclasses: {names: [priorityclass, pc], clusterScoped: true}
  workloads: {names: [workload]}
storage.k8s.io:
  csidrivers: {names: [csidriver], clusterScoped: true}
  csinodes: {names: [csinode], clusterScoped: true}
  csistoragecapacities: {names: [csistoragecapacity]}
  storageclasses: {names: [storageclass, sc], clusterScoped: true}
  volumeattachments: {names: [volumeattachment], clusterScoped: true}
  volumeattributesclasses: {names: [volumeattributesclass, vac], clusterScoped: true}
storagemigration.k8s.io:
  storageversionmigrations: {names: [storageversionmigration], clusterScoped: true}

# The cluster-scoped custom types of the presets.
apps.openyurt.io:
  nodebuckets: {clusterScoped: true}
  nodepools: {clusterScoped: true}
core.federation.k8s.io:
  clusterpropagatedversions: {clusterScoped: true}
core.kubefed.io:
  clusterpropagatedversions: {clusterScoped: true}
node.katalyst.kubewharf.io:
  customnoderesources: {clusterScoped: true}
  nodeprofiledescriptors: {clusterScoped: true}
types.kubefed.io:
  federatedclusterroles: {clusterScoped: true}
