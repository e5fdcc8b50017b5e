//! `--preset`. Each preset is a file in the form of the configuration's `resources`.

use crate::resources::Entry;
use clap::ValueEnum;
use informerd_cacher::ResourceConfig;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Preset {
    /// Pods, nodes, namespaces, services, endpointslices, and the apps and batch workloads
    Core,
    /// Katalyst's node resources and profiles
    Katalyst,
    /// federation-v2 and kubefed, their Secret kinds included
    Federation,
    /// Dynamic Resource Allocation
    Dra,
    /// The Spark scheduler's reservations and demands
    Spark,
    /// Endpoints, slices, services, nodes and node pools
    Openyurt,
    /// All of the above
    All,
    /// What Prometheus's service discovery watches
    Prometheus,
    /// What kube-state-metrics watches by default, but for Secrets and Leases
    KubeStateMetrics,
    /// Argo CD's own types, and ConfigMaps
    Argocd,
    /// Flux's own types, and ConfigMaps
    Flux,
    /// What the kubelet and kube-proxy of --node-name watch
    Node,
}

impl Preset {
    pub(crate) fn wants(self, node: Option<&str>) -> Vec<ResourceConfig> {
        let file = match self {
            Self::Core => include_str!("../presets/core.yaml"),
            Self::Katalyst => include_str!("../presets/katalyst.yaml"),
            Self::Federation => include_str!("../presets/federation.yaml"),
            Self::Dra => include_str!("../presets/dra.yaml"),
            Self::Spark => include_str!("../presets/spark.yaml"),
            Self::Openyurt => include_str!("../presets/openyurt.yaml"),
            Self::All => {
                let families = Self::value_variants().iter().take_while(|it| **it != self);
                return families.flat_map(|it| it.wants(node)).collect();
            }
            Self::Prometheus => include_str!("../presets/programs/prometheus.yaml"),
            Self::KubeStateMetrics => include_str!("../presets/programs/kube-state-metrics.yaml"),
            Self::Argocd => include_str!("../presets/programs/argocd.yaml"),
            Self::Flux => include_str!("../presets/programs/flux.yaml"),
            Self::Node => match node {
                Some(node) => &include_str!("../presets/programs/node.yaml").replace("$NODE", node),
                // A reload can bring the preset, but the name only comes with a restart.
                None => return Vec::new(),
            },
        };
        let entries: Vec<Entry> = serde_saphyr::from_str(file).expect("a test loads each preset");
        let optional = |Entry(want)| ResourceConfig {
            optional: true,
            ..want
        };
        entries.into_iter().map(optional).collect()
    }
}
