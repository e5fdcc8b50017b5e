use super::spelling::{Listed, Spelling};
use crate::{Miss, discovery::ApiResource, upstream::Error};
use foldhash::HashMap;
use informerd_wire::Resource;
use tokio::time::Instant;

/// What discovery last said, and what the operator's list comes to by it.
#[derive(Debug, Default)]
pub(super) struct Catalog {
    /// `None` until discovery has been read.
    served: Option<HashMap<Resource, ApiResource>>,
    pub(super) listed: Vec<Listed>,
    /// For each spelling that stands for nothing, why.
    pub(super) unresolved: Vec<String>,
    /// When the last attempt to read discovery began.
    pub(super) attempted: Option<Instant>,
    pub(super) error: Option<Error>,
}

impl Catalog {
    pub(super) fn new(
        served: Vec<ApiResource>,
        spellings: &[Spelling],
        attempted: Instant,
    ) -> Self {
        let mut catalog = Self {
            attempted: Some(attempted),
            ..Self::default()
        };
        for spelling in spellings {
            match spelling.resolve(&served) {
                Ok(listed) => catalog.listed.extend(listed),
                Err(message) => catalog.unresolved.push(message),
            }
        }
        catalog
            .listed
            .retain(|it| it.named || !it.api.resource.holds_secrets());
        catalog.served = Some(
            served
                .into_iter()
                .map(|it| (it.resource.clone(), it))
                .collect(),
        );
        catalog
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.served.is_some()
    }

    pub(super) fn serves(&self, resource: &Resource) -> bool {
        self.served
            .as_ref()
            .is_some_and(|it| it.contains_key(resource))
    }

    /// Whether discovery works, and doesn't know `resource`.
    pub(super) fn lacks(&self, resource: &Resource) -> bool {
        self.is_loaded() && self.error.is_none() && !self.serves(resource)
    }

    pub(super) fn is_named(&self, resource: &Resource) -> bool {
        self.listed
            .iter()
            .any(|it| it.named && it.api.resource.shares_storage(resource))
    }

    /// Decides whether a read may start a cache of `resource`, and says whether it is namespaced.
    /// Other versions and encodings of a listed type may.
    pub(super) fn admit(&self, resource: &Resource, on_demand: bool) -> Result<bool, Miss> {
        let served = self.served.as_ref().ok_or(Miss::Syncing)?;
        let listed = self.listed.iter().any(|Listed { api, pinned, .. }| {
            api.resource.is(&resource.group, &resource.plural)
                && (!pinned || api.resource == *resource)
        });
        let api = served
            .get(resource)
            .filter(|api| api.watchable && (listed || on_demand));
        api.map(|api| api.namespaced).ok_or(Miss::NotCached)
    }
}
