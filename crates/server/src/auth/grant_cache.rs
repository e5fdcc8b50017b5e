//! The wide grants that a connection has used lately, which spare most of its requests the lookup
//! of their decisions.

use super::attributes::Attributes;
use informerd_cacher::ListPermission;
use informerd_task::Instant;
use parking_lot::Mutex;
use std::collections::VecDeque;

const MAX_GRANTS: usize = 16;

#[derive(Default)]
pub(super) struct GrantCache(Mutex<VecDeque<CachedGrant>>);

struct CachedGrant {
    /// The verb, group, version and resource.
    grant: [Box<str>; 4],
    /// The namespace, which is empty for the whole cluster.
    namespace: Box<str>,
    permission: ListPermission,
    /// When the first of the decisions behind it is due to be renewed.
    until: Instant,
}

impl GrantCache {
    pub(super) fn find(&self, attributes: &Attributes<'_>) -> Option<ListPermission> {
        let (grants, now) = (self.0.lock(), Instant::now());
        attributes.wider().find_map(|(_, wider)| {
            let (grant, namespace) = wider.scope()?;
            let is_for = |it: &CachedGrant| {
                it.grant.each_ref().map(|it| &**it) == grant && &*it.namespace == namespace
            };
            Some(
                grants
                    .iter()
                    .find(|it| now < it.until && is_for(it))?
                    .permission,
            )
        })
    }

    /// `wider` is one of those that [`Attributes::wider`] gives.
    pub(super) fn add(&self, wider: &Attributes<'_>, permission: ListPermission, until: Instant) {
        let Some((grant, namespace)) = wider.scope().filter(|_| Instant::now() < until) else {
            return;
        };
        let mut grants = self.0.lock();
        grants.truncate(MAX_GRANTS - 1);
        grants.push_front(CachedGrant {
            grant: grant.map(Into::into),
            namespace: namespace.into(),
            permission,
            until,
        });
    }
}
