# scripts/generate makes this file from crates/informerd/presets/federation.yaml.
# federation-v2, in which a template, its placement and its overrides are three objects.
- clusterpropagatedversions.core.federation.k8s.io
- propagatedversions.core.federation.k8s.io
- federatedclusters.core.federation.k8s.io
- federatedtypeconfigs.core.federation.k8s.io
- federatedservicestatuses.core.federation.k8s.io
- federatedconfigmaps.core.federation.k8s.io
- name: federatedconfigmapoverrides.core.federation.k8s.io
  indexes: {cluster: "spec.overrides[*].clusterName"}
- name: federatedconfigmapplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}
- federateddeployments.core.federation.k8s.io
- name: federateddeploymentoverrides.core.federation.k8s.io
  indexes: {cluster: "spec.overrides[*].clusterName"}
- name: federateddeploymentplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}
- federatedingresses.core.federation.k8s.io
- name: federatedingressplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}
- federatedjobs.core.federation.k8s.io
- name: federatedjoboverrides.core.federation.k8s.io
  indexes: {cluster: "spec.overrides[*].clusterName"}
- name: federatedjobplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}
- name: federatednamespaceplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}
- federatedreplicasets.core.federation.k8s.io
- name: federatedreplicasetoverrides.core.federation.k8s.io
  indexes: {cluster: "spec.overrides[*].clusterName"}
- name: federatedreplicasetplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}
- federatedsecrets.core.federation.k8s.io
- name: federatedsecretoverrides.core.federation.k8s.io
  indexes: {cluster: "spec.overrides[*].clusterName"}
- name: federatedsecretplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}
- federatedservices.core.federation.k8s.io
- name: federatedserviceplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}
- federatedserviceaccounts.core.federation.k8s.io
- name: federatedserviceaccountplacements.core.federation.k8s.io
  indexes: {cluster: spec.clusterNames}

# kubefed, its successor. Any type can be federated there, so the wildcard takes the rest.
- "*.core.kubefed.io"
- "*.scheduling.kubefed.io"
- federatedsecrets.types.kubefed.io
- name: "*.types.kubefed.io"
  indexes: {cluster: "spec.placement.clusters[*].name"}
