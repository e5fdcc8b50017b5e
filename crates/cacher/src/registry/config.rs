use super::ResourceArg;
use crate::{Disk, Journal, ResourceOptions, Role};
use informerd_wire::GroupVersionResource;
use std::{collections::BTreeSet, sync::Arc, time::Duration};

/// Which types to cache.
#[derive(Clone, Debug, Default)]
pub struct CacheConfig {
    /// Kept warm.
    pub resources: Vec<ResourceConfig>,
    /// The types that clients may write, whether they are cached or not.
    pub writable: Vec<ResourceArg>,
    /// Of namespaced types, only these, unless a type has its own. Empty for all.
    pub namespaces: Vec<String>,
    /// Also any type that is read, until it is idle.
    pub on_demand: bool,
    /// The registry may serve only one command, which no cache would repay.
    pub is_brief: bool,
    /// How long a cache that nobody configured outlives its last read.
    pub idle_timeout: Duration,
    /// Where the caches are saved.
    pub disk: Option<Arc<Disk>>,
    /// Gets the changes of the caches, which then never go idle.
    pub journal: Option<Arc<Journal>>,
    /// The pause between two comparisons of all caches with upstream.
    pub verify: Option<Duration>,
}

/// One reason to keep a type warm. Those for the same type add up.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceConfig {
    pub arg: ResourceArg,
    pub namespaces: Vec<String>,
    pub options: ResourceOptions,
    /// A cluster need not serve it, so its absence is not reported.
    pub optional: bool,
    /// True if the operator named this type. Secret types are cached only then.
    pub is_named: bool,
}

impl CacheConfig {
    pub fn warning(&self) -> Option<&'static str> {
        let nothing = self.resources.is_empty() && !self.on_demand;
        nothing.then_some("no type is cached; name some with --resource, or pass --on-demand")
    }

    /// The namespaces in which a type is cached, given its `own`. Empty for all.
    pub fn namespaces_of<'a>(&'a self, own: &'a [String], role: Role) -> &'a [String] {
        match own {
            [] if role.private_to().is_none() => &self.namespaces,
            own => own,
        }
    }

    /// Each namespace that is named, for all types or for one.
    pub(super) fn all_namespaces(&self) -> BTreeSet<&str> {
        let of_types = self.resources.iter().flat_map(|it| &it.namespaces);
        BTreeSet::from_iter(of_types.chain(&self.namespaces).map(String::as_str))
    }

    pub(super) fn takes_on_demand(&self, resource: &GroupVersionResource) -> bool {
        self.on_demand && !resource.holds_secrets() && !resource.is("coordination.k8s.io", "leases")
    }
}

impl From<ResourceArg> for ResourceConfig {
    fn from(arg: ResourceArg) -> Self {
        Self {
            arg,
            namespaces: Vec::new(),
            options: ResourceOptions::default(),
            optional: false,
            is_named: true,
        }
    }
}
