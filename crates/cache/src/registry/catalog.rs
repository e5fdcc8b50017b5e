use super::{CacheConfig, ResourceConfig, spelling::Listed};
use crate::{Miss, ResourceOptions, Role, cache::CacheId};
use foldhash::HashMap;
use informerd_upstream::{Error, discovery::ApiResource};
use informerd_wire::{Encoding, GroupVersionResource};
use std::sync::Arc;
use tokio::time::Instant;

/// What discovery last said, and what the operator's list comes to by it.
#[derive(Debug, Default)]
pub(super) struct Catalog {
    /// `None` until discovery has been read.
    served: Option<HashMap<GroupVersionResource, ApiResource>>,
    pub(super) plans: Vec<Plan>,
    /// What is wrong with the operator's list, and what to do about it.
    pub(super) complaints: Vec<String>,
    /// Some of it may yet be installed.
    pub(super) awaits_types: bool,
    /// When the last attempt to read discovery began.
    pub(super) attempted: Option<Instant>,
    pub(super) error: Option<Error>,
}

/// All that is wanted of one type, in any of its versions.
#[derive(Debug)]
pub(super) struct Plan {
    /// The versions to keep warm.
    pub(super) listed: Vec<Listed>,
    /// Empty for all.
    pub(super) namespaces: Vec<String>,
    pub(super) tuning: Arc<ResourceOptions>,
}

impl Catalog {
    pub(super) fn new(served: Vec<ApiResource>, wanted: &CacheConfig, attempted: Instant) -> Self {
        let mut catalog = Self {
            attempted: Some(attempted),
            ..Self::default()
        };
        for want in &wanted.resources {
            match want.spelling.resolve(&served) {
                Ok(listed) => listed.into_iter().for_each(|it| catalog.add(want, it)),
                Err(_) if want.optional => catalog.awaits_types = true,
                Err(complaint) => {
                    catalog.awaits_types = true;
                    catalog.complaints.push(complaint);
                }
            }
        }
        catalog.complaints.dedup();
        catalog
            .plans
            .retain(|plan| plan.is_named() || !plan.resource().holds_secrets());
        for plan in &mut catalog.plans {
            plan.namespaces = wanted
                .namespaces_of(&plan.namespaces, plan.tuning.role)
                .to_vec();
        }
        catalog.served = Some(
            served
                .into_iter()
                .map(|it| (it.resource.clone(), it))
                .collect(),
        );
        catalog
    }

    fn add(&mut self, want: &ResourceConfig, mut listed: Listed) {
        listed.named &= want.names_it;
        let (resource, is_input) = (&listed.api.resource, want.tuning.role == Role::Input);
        let Some(plan) = self
            .plans
            .iter_mut()
            .find(|it| it.is_for(resource, is_input))
        else {
            return self.plans.push(Plan {
                listed: vec![listed],
                namespaces: want.namespaces.clone(),
                tuning: want.tuning.clone().into(),
            });
        };
        let (tuning, more) = (Arc::make_mut(&mut plan.tuning), &want.tuning);
        if !more.narrowing.is_none() || !want.namespaces.is_empty() {
            if tuning.narrowing.is_none() && plan.namespaces.is_empty() {
                (tuning.narrowing, plan.namespaces) =
                    (more.narrowing.clone(), want.namespaces.clone());
            } else if (&tuning.narrowing, &plan.namespaces) != (&more.narrowing, &want.namespaces) {
                let name = resource.qualified();
                self.complaints.push(format!(
                    "{name} is narrowed twice, and only the first counts"
                ));
            }
        }
        tuning.drop_managed_fields |= more.drop_managed_fields;
        if more.role == Role::Filtered {
            tuning.role = Role::Filtered;
        }
        for index in &more.indexes {
            if tuning.indexes.iter().all(|it| it.name != index.name) {
                tuning.indexes.push(index.clone());
            }
        }
        plan.listed.push(listed);
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.served.is_some()
    }

    pub(super) fn served(&self, resource: &GroupVersionResource) -> Option<&ApiResource> {
        self.served.as_ref()?.get(resource)
    }

    /// Whether discovery works, and doesn't know `resource`.
    pub(super) fn lacks(&self, resource: &GroupVersionResource) -> bool {
        self.is_loaded() && self.error.is_none() && self.served(resource).is_none()
    }

    pub(super) fn is_named(&self, resource: &GroupVersionResource) -> bool {
        self.plans
            .iter()
            .any(|it| it.is_named() && it.resource().shares_storage(resource))
    }

    /// That of the caches which clients read.
    pub(super) fn plan(&self, resource: &GroupVersionResource) -> Option<&Plan> {
        self.plans.iter().find(|it| it.is_for(resource, false))
    }

    /// The version of a type that is wanted as an input.
    pub(super) fn input(&self, resource: &GroupVersionResource) -> Option<&GroupVersionResource> {
        self.plans
            .iter()
            .find(|it| it.is_for(resource, true))
            .map(Plan::resource)
    }

    /// Decides whether a read may start a cache of `resource`, and says whether it is namespaced.
    /// Other versions and encodings of a listed type may.
    pub(super) fn admit(
        &self,
        resource: &GroupVersionResource,
        on_demand: bool,
    ) -> Result<bool, Miss> {
        let served = self.served.as_ref().ok_or(Miss::Syncing)?;
        let mut versions = self.plan(resource).into_iter().flat_map(|it| &it.listed);
        let listed = versions.any(|it| !it.pinned || it.api.resource == *resource);
        let api = served
            .get(resource)
            .filter(|api| api.watchable && (listed || on_demand));
        api.map(|api| api.namespaced).ok_or(Miss::NotCached)
    }
}

impl Plan {
    /// The caches to keep warm.
    pub(super) fn caches(&self) -> impl Iterator<Item = CacheId> {
        self.listed.iter().flat_map(|Listed { api, .. }| {
            let mut namespaces: Vec<_> = self.namespaces.iter().cloned().map(Some).collect();
            if namespaces.is_empty() || !api.namespaced {
                namespaces = vec![None];
            }
            namespaces.into_iter().map(|namespace| CacheId {
                resource: api.resource.clone(),
                namespace,
                encoding: Encoding::Json,
                input: self.tuning.role == Role::Input,
            })
        })
    }

    fn resource(&self) -> &GroupVersionResource {
        &self.listed[0].api.resource
    }

    fn is_for(&self, resource: &GroupVersionResource, as_input: bool) -> bool {
        self.resource().is(&resource.group, &resource.plural)
            && (self.tuning.role == Role::Input) == as_input
    }

    fn is_named(&self) -> bool {
        self.listed.iter().any(|it| it.named)
    }
}
