//! `--preset`. Each preset is a file in the form of the configuration's `resources`.

use crate::resources::Entry;
use clap::ValueEnum;
use informerd_cacher::ResourceConfig;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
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
    /// All of these
    All,
}

impl Preset {
    pub(crate) fn wants(self) -> Vec<ResourceConfig> {
        let file = match self {
            Self::Core => include_str!("../presets/core.yaml"),
            Self::Katalyst => include_str!("../presets/katalyst.yaml"),
            Self::Federation => include_str!("../presets/federation.yaml"),
            Self::Dra => include_str!("../presets/dra.yaml"),
            Self::Spark => include_str!("../presets/spark.yaml"),
            Self::Openyurt => include_str!("../presets/openyurt.yaml"),
            Self::All => {
                let others = Self::value_variants().iter().filter(|it| **it != self);
                return others.flat_map(|it| it.wants()).collect();
            }
        };
        let entries: Vec<Entry> = serde_saphyr::from_str(file).expect("a test loads each preset");
        let optional = |Entry(want)| ResourceConfig {
            optional: true,
            ..want
        };
        entries.into_iter().map(optional).collect()
    }
}
