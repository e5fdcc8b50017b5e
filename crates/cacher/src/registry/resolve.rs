use super::{CacheConfig, ResourceConfig, resource_arg::MatchedType};
use crate::{CacheId, Component, Miss, ResourceOptions};
use foldhash::HashMap;
use informerd_task::Instant;
use informerd_upstream::{Error, discovery::ApiResource};
use informerd_wire::{Encoding, GroupVersionResource};
use std::sync::Arc;

/// The types that the cluster serves, and the configured types resolved against them.
#[derive(Debug, Default)]
pub(super) struct Discovery {
    pub(super) config: Arc<CacheConfig>,
    /// In upstream's order of preference.
    pub(super) catalog: Vec<ApiResource>,
    /// `None` until discovery has been read.
    served: Option<HashMap<GroupVersionResource, ApiResource>>,
    pub(super) resolved: Vec<ResolvedResource>,
    /// The types that [`CacheConfig::writable`] names, each in one version.
    pub(super) writable: Vec<ApiResource>,
    /// Mistakes in the configured types, each with its remedy.
    pub(super) warnings: Vec<String>,
    /// Some configured types may yet be installed.
    pub(super) awaits_types: bool,
    /// When the last attempt to read discovery began.
    pub(super) attempted: Option<Instant>,
    pub(super) error: Option<Error>,
}

/// The whole configuration of one type, in any of its versions.
#[derive(Debug)]
pub(super) struct ResolvedResource {
    /// The versions to keep warm.
    pub(super) versions: Vec<MatchedType>,
    /// Empty for all.
    pub(super) namespaces: Vec<String>,
    pub(super) options: Arc<ResourceOptions>,
}

impl Discovery {
    pub(super) fn unread(config: Arc<CacheConfig>) -> Self {
        Self {
            config,
            ..Self::default()
        }
    }

    pub(super) fn new(served: Vec<ApiResource>, config: Arc<CacheConfig>) -> Self {
        let mut discovery = Self::unread(config.clone());
        for requested in &config.resources {
            match requested.arg.resolve(&served) {
                Ok(matched) => matched
                    .into_iter()
                    .for_each(|it| discovery.add(requested, it)),
                Err(_) if requested.optional => discovery.awaits_types = true,
                Err(warning) => {
                    discovery.awaits_types = true;
                    discovery.warnings.push(warning);
                }
            }
        }
        for arg in &config.writable {
            let found = arg.matching(&served);
            if found.is_empty() {
                discovery.awaits_types = true;
                let hint = arg.hint(&served);
                let warning =
                    format!("--allow-writes-to names {arg}, which the cluster doesn't serve{hint}");
                discovery.warnings.push(warning);
            }
            discovery.writable.extend(found.into_iter().cloned());
        }
        discovery.warnings.dedup();
        discovery
            .resolved
            .retain(|resolved| resolved.is_named() || !resolved.resource().holds_secrets());
        for resolved in &mut discovery.resolved {
            resolved.namespaces = config
                .namespaces_of(&resolved.namespaces, resolved.options.role)
                .to_vec();
        }
        discovery.served = Some(
            served
                .iter()
                .map(|it| (it.resource.clone(), it.clone()))
                .collect(),
        );
        discovery.catalog = served;
        discovery
    }

    /// Resolves another configuration against the same types.
    pub(super) fn with_config(&self, config: CacheConfig) -> Self {
        match self.is_loaded() {
            true => Self::new(self.catalog.clone(), config.into()),
            false => Self::unread(config.into()),
        }
    }

    fn add(&mut self, requested: &ResourceConfig, mut matched: MatchedType) {
        matched.named &= requested.is_named;
        let resource = &matched.api.resource;
        let private_to = requested.options.role.private_to();
        let Some(resolved) = self
            .resolved
            .iter_mut()
            .find(|resolved| resolved.is_for(resource, private_to))
        else {
            return self.resolved.push(ResolvedResource {
                versions: vec![matched],
                namespaces: requested.namespaces.clone(),
                options: requested.options.clone().into(),
            });
        };
        let (options, more) = (Arc::make_mut(&mut resolved.options), &requested.options);
        if !more.selectors.is_none() || !requested.namespaces.is_empty() {
            if options.selectors.is_none() && resolved.namespaces.is_empty() {
                (options.selectors, resolved.namespaces) =
                    (more.selectors.clone(), requested.namespaces.clone());
            } else if (&options.selectors, &resolved.namespaces)
                != (&more.selectors, &requested.namespaces)
            {
                let name = resource.qualified();
                self.warnings.push(format!(
                    "{name} is narrowed twice, and only the first counts"
                ));
            }
        }
        options.drop_managed_fields |= more.drop_managed_fields;
        options.transformed_by = options.transformed_by.or(more.transformed_by);
        for index in &more.indexes {
            if options.indexes.iter().all(|it| it.name != index.name) {
                options.indexes.push(index.clone());
            }
        }
        resolved.versions.push(matched);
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
        self.resolved
            .iter()
            .any(|resolved| resolved.is_named() && resolved.resource().shares_storage(resource))
    }

    /// The configuration of the caches of `resource` that clients read.
    pub(super) fn resolved(&self, resource: &GroupVersionResource) -> Option<&ResolvedResource> {
        self.resolved
            .iter()
            .find(|resolved| resolved.is_for(resource, None))
    }

    pub(super) fn options(&self, id: &CacheId) -> Arc<ResourceOptions> {
        self.resolved_for(id)
            .map(|it| it.options.clone())
            .unwrap_or_default()
    }

    pub(super) fn keeps_warm(&self, id: &CacheId) -> bool {
        self.resolved_for(id)
            .is_some_and(|resolved| resolved.cache_ids().any(|it| it == *id))
    }

    fn resolved_for(&self, id: &CacheId) -> Option<&ResolvedResource> {
        self.resolved
            .iter()
            .find(|resolved| resolved.is_for(&id.resource, id.private_to))
    }

    /// The namespaces in which a type may be cached. Empty for all.
    pub(super) fn namespaces_of(&self, resource: &GroupVersionResource) -> &[String] {
        let resolved = self.resolved(resource);
        resolved.map_or(&self.config.namespaces, |resolved| &resolved.namespaces)
    }

    /// Whether reads may start this cache. None may that repeats a part of a configured one.
    pub(super) fn allows(&self, id: &CacheId) -> bool {
        let allowed = self.namespaces_of(&id.resource);
        let is_in_scope = |namespaced: bool| match &id.namespace {
            Some(_) if allowed.is_empty() => !self.keeps_warm(&CacheId {
                namespace: None,
                ..id.clone()
            }),
            Some(namespace) => allowed.contains(namespace),
            None => allowed.is_empty() || !namespaced,
        };
        let admitted = self.admit(&id.resource, self.config.takes_on_demand(&id.resource));
        id.private_to.is_none() && admitted.is_ok_and(is_in_scope)
    }

    /// The API version in which `component` has a private cache of a type.
    pub(super) fn private_version(
        &self,
        component: Component,
        resource: &GroupVersionResource,
    ) -> Option<&GroupVersionResource> {
        self.resolved
            .iter()
            .find(|resolved| resolved.is_for(resource, Some(component)))
            .map(ResolvedResource::resource)
    }

    /// Decides whether a read may start a cache of `resource`, and says whether it is namespaced.
    /// Other versions and encodings of a configured type may.
    pub(super) fn admit(
        &self,
        resource: &GroupVersionResource,
        on_demand: bool,
    ) -> Result<bool, Miss> {
        let served = self.served.as_ref().ok_or(Miss::Syncing)?;
        let mut versions = self
            .resolved(resource)
            .into_iter()
            .flat_map(|it| &it.versions);
        let is_configured =
            versions.any(|matched| !matched.pinned || matched.api.resource == *resource);
        let api = served
            .get(resource)
            .filter(|api| api.watchable && (is_configured || on_demand));
        api.map(|api| api.namespaced).ok_or(Miss::NotCached)
    }
}

impl ResolvedResource {
    /// The caches to keep warm.
    pub(super) fn cache_ids(&self) -> impl Iterator<Item = CacheId> {
        self.versions.iter().flat_map(|MatchedType { api, .. }| {
            let mut namespaces: Vec<_> = self.namespaces.iter().cloned().map(Some).collect();
            if namespaces.is_empty() || !api.namespaced {
                namespaces = vec![None];
            }
            namespaces.into_iter().map(|namespace| CacheId {
                resource: api.resource.clone(),
                namespace,
                encoding: Encoding::Json,
                private_to: self.options.role.private_to(),
            })
        })
    }

    fn resource(&self) -> &GroupVersionResource {
        &self.versions[0].api.resource
    }

    fn is_for(&self, resource: &GroupVersionResource, private_to: Option<Component>) -> bool {
        self.resource().is(&resource.group, &resource.plural)
            && self.options.role.private_to() == private_to
    }

    fn is_named(&self) -> bool {
        self.versions.iter().any(|matched| matched.named)
    }
}
