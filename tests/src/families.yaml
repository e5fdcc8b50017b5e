# The kinds behind the presets. `sample` is an object without its type and metadata, and `indexes`
# has a value of each index that finds it. `only` names the one release that can serve a version.

- preset: katalyst
  apiVersion: node.katalyst.kubewharf.io/v1alpha1
  kinds:
    - kind: CustomNodeResource
      plural: customnoderesources
      cluster: true
      status: true
      sample:
        spec: {nodeResourceProperties: [{propertyName: sockets, propertyQuantity: "1"}]}
        status:
          topologyPolicy: None
          topologyZone: [{type: Socket, name: "0", children: [{type: Numa, name: "1"}]}]
    - kind: NodeProfileDescriptor
      plural: nodeprofiledescriptors
      cluster: true
      status: true
      sample:
        spec: {}
        status: {nodeMetrics: [{scope: usage, metrics: [{metricName: memory, value: 3Gi}]}]}

- preset: federation
  apiVersion: core.federation.k8s.io/v1alpha1
  kinds:
    - kind: FederatedConfigMap
      plural: federatedconfigmaps
      sample: {spec: {template: {data: {greeting: "<hello> & welcome"}}}}
    - kind: FederatedConfigMapOverride
      plural: federatedconfigmapoverrides
      sample: &override {spec: {overrides: [{clusterName: lima}, {clusterName: riga}]}}
      indexes: &riga {cluster: riga}
    - kind: FederatedConfigMapPlacement
      plural: federatedconfigmapplacements
      sample: &placement {spec: {clusterNames: [lima, riga]}}
      indexes: *riga
    - kind: ClusterPropagatedVersion
      plural: clusterpropagatedversions
      cluster: true
      status: true
      sample: &propagated {status: {templateVersion: "7", clusterVersions: [{clusterName: lima, version: "12"}]}}
    - {kind: PropagatedVersion, plural: propagatedversions, status: true, sample: *propagated}
    - kind: FederatedCluster
      plural: federatedclusters
      status: true
      sample: {spec: {clusterRef: {name: lima}}, status: {region: south}}
    - kind: FederatedTypeConfig
      plural: federatedtypeconfigs
      status: true
      sample: {spec: {target: {kind: Job, version: v1}, namespaced: true}, status: {}}
    - kind: FederatedServiceStatus
      plural: federatedservicestatuses
      sample: {clusterStatus: [{clusterName: lima, status: {loadBalancer: {}}}]}
    - {kind: FederatedDeployment, plural: federateddeployments, sample: &template {spec: {template: {spec: {replicas: 2}}}}}
    - {kind: FederatedDeploymentOverride, plural: federateddeploymentoverrides, sample: *override, indexes: *riga}
    - {kind: FederatedDeploymentPlacement, plural: federateddeploymentplacements, sample: *placement, indexes: *riga}
    - {kind: FederatedIngress, plural: federatedingresses, sample: &bare {spec: {template: {}}}}
    - {kind: FederatedIngressPlacement, plural: federatedingressplacements, sample: *placement, indexes: *riga}
    - {kind: FederatedJob, plural: federatedjobs, sample: *bare}
    - {kind: FederatedJobOverride, plural: federatedjoboverrides, sample: *override, indexes: *riga}
    - {kind: FederatedJobPlacement, plural: federatedjobplacements, sample: *placement, indexes: *riga}
    - {kind: FederatedNamespacePlacement, plural: federatednamespaceplacements, sample: *placement, indexes: *riga}
    - {kind: FederatedReplicaSet, plural: federatedreplicasets, sample: *template}
    - {kind: FederatedReplicaSetOverride, plural: federatedreplicasetoverrides, sample: *override, indexes: *riga}
    - {kind: FederatedReplicaSetPlacement, plural: federatedreplicasetplacements, sample: *placement, indexes: *riga}
    - {kind: FederatedSecret, plural: federatedsecrets, sample: {spec: {template: {data: {word: b3Blbg==}}}}}
    - {kind: FederatedSecretOverride, plural: federatedsecretoverrides, sample: *override, indexes: *riga}
    - {kind: FederatedSecretPlacement, plural: federatedsecretplacements, sample: *placement, indexes: *riga}
    - {kind: FederatedService, plural: federatedservices, sample: *bare}
    - {kind: FederatedServicePlacement, plural: federatedserviceplacements, sample: *placement, indexes: *riga}
    - {kind: FederatedServiceAccount, plural: federatedserviceaccounts, sample: *bare}
    - {kind: FederatedServiceAccountPlacement, plural: federatedserviceaccountplacements, sample: *placement, indexes: *riga}

- preset: federation
  apiVersion: types.kubefed.io/v1beta1
  only: new
  kinds:
    - kind: FederatedSecret
      plural: federatedsecrets
      status: true
      sample: &placed {spec: {template: {}, placement: {clusters: [{name: lima}, {name: riga}]}}}
      indexes: *riga
    - {kind: FederatedNamespace, plural: federatednamespaces, status: true, sample: *placed, indexes: *riga}

- preset: federation
  apiVersion: core.kubefed.io/v1beta1
  only: new
  kinds:
    - {kind: KubeFedCluster, plural: kubefedclusters, status: true, sample: {spec: {secretRef: {name: lima}}}}

- preset: dra
  apiVersion: resource.k8s.io/v1alpha1
  only: old
  kinds:
    - kind: ResourceClass
      plural: resourceclasses
      cluster: true
      sample: {driverName: gpu.example.test}
      indexes: {driver: gpu.example.test}
    - kind: ResourceClaim
      plural: resourceclaims
      status: true
      sample:
        spec: {resourceClassName: gpu}
        status: {reservedFor: [{resource: pods, name: trainer, uid: trainer-uid}]}
      indexes: {consumer: trainer-uid}
    - {kind: ResourceClaimTemplate, plural: resourceclaimtemplates, sample: {spec: {spec: {resourceClassName: gpu}}}}
    - kind: PodScheduling
      plural: podschedulings
      status: true
      sample: {spec: {selectedNode: node-1, potentialNodes: [node-0, node-1]}}
      indexes: {node: node-1}

- preset: dra
  apiVersion: resource.k8s.io/v1
  only: new
  builtIn: true
  kinds:
    - kind: ResourceClaim
      plural: resourceclaims
      status: true
      sample:
        spec: &request {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}
        status:
          allocation: {devices: {results: [{request: one, driver: gpu.example.test, pool: rack, device: gpu-0}]}}
          reservedFor: [{resource: pods, name: trainer, uid: trainer-uid}]
      indexes: {consumer: trainer-uid, driver: gpu.example.test, pool: rack}
    - {kind: ResourceClaimTemplate, plural: resourceclaimtemplates, sample: {spec: {spec: *request}}}
    - {kind: DeviceClass, plural: deviceclasses, cluster: true, sample: {spec: {}}}
    - kind: ResourceSlice
      plural: resourceslices
      cluster: true
      sample: {spec: {driver: gpu.example.test, nodeName: node-1, pool: {name: rack, resourceSliceCount: 1}}}
      indexes: {pool: rack}

- preset: spark
  apiVersion: sparkscheduler.palantir.com/v1beta1
  kinds:
    - kind: ResourceReservation
      plural: resourcereservations
      columns: [{name: driver, type: string, jsonPath: .status.pods.driver}]
      sample:
        spec:
          reservations:
            driver: {node: node-0, cpu: 500m, memory: 1Gi}
            executor-1: {node: node-1, cpu: "2", memory: 6Gi}
        status: {pods: {driver: report-driver}}
      indexes: {node: node-1, pod: report-driver}

- preset: spark
  apiVersion: scaler.palantir.com/v1alpha2
  kinds:
    - kind: Demand
      plural: demands
      status: true
      columns:
        - {name: status, type: string, jsonPath: .status.phase}
        - {name: long lived, type: boolean, jsonPath: .spec.is-long-lived}
        - {name: units, type: string, jsonPath: .spec.units, priority: 1}
      sample:
        spec: {instance-group: spot, is-long-lived: false, units: [{count: 5, resources: {cpu: "2"}}]}
        status: {phase: pending}
      indexes: {instance-group: spot, phase: pending}

- preset: openyurt
  apiVersion: apps.openyurt.io/v1alpha1
  kinds:
    - kind: NodePool
      plural: nodepools
      cluster: true
      status: true
      columns: [{name: Age, type: date, jsonPath: .metadata.creationTimestamp}]
      sample: {spec: {type: Edge}, status: {nodes: [node-0, node-1]}}
      indexes: {node: node-1}
    - {kind: NodeBucket, plural: nodebuckets, cluster: true, sample: {nodes: [{name: node-1}]}, indexes: {node: node-1}}

- preset: openyurt
  apiVersion: v1
  builtIn: true
  kinds:
    - kind: Endpoints
      plural: endpoints
      sample: {subsets: [{notReadyAddresses: [{ip: 192.0.2.1, nodeName: node-1}], ports: [{port: 80}]}]}
      indexes: {node: node-1}
    - kind: Service
      plural: services
      sample: {metadata: {annotations: {openyurt.io/topologyKeys: kubernetes.io/hostname}}, spec: {ports: [{port: 80}]}}
      indexes: {topology: kubernetes.io/hostname}
    - kind: Node
      plural: nodes
      cluster: true
      sample: {metadata: {labels: {apps.openyurt.io/nodepool: coast}}}
      indexes: {pool: coast}

- preset: openyurt
  apiVersion: discovery.k8s.io/v1
  builtIn: true
  kinds:
    - kind: EndpointSlice
      plural: endpointslices
      sample:
        metadata: &slice {labels: {kubernetes.io/service-name: web}}
        addressType: IPv4
        endpoints: [{addresses: [192.0.2.1], nodeName: node-1}]
      indexes: {service: web, node: node-1}

- preset: openyurt
  apiVersion: discovery.k8s.io/v1beta1
  only: old
  builtIn: true
  kinds:
    - kind: EndpointSlice
      plural: endpointslices
      sample:
        metadata: *slice
        addressType: IPv4
        endpoints: [{addresses: [192.0.2.1], topology: {kubernetes.io/hostname: node-1}}]
      indexes: {service: web}
