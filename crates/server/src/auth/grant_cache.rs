//! The grants that a connection has used lately, which spare most of its requests the lookup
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
    /// See [`Attributes::scope`].
    scope: [Box<str>; 6],
    permission: ListPermission,
    /// When the first of the decisions behind it is due to be renewed.
    until: Instant,
}

impl GrantCache {
    pub(super) fn find(&self, attributes: &Attributes<'_>) -> Option<ListPermission> {
        let (grants, now) = (self.0.lock(), Instant::now());
        let wider = attributes.wider().map(|(_, wider)| wider);
        wider.chain([*attributes]).find_map(|covering| {
            let scope = covering.scope()?;
            let is_for = |it: &CachedGrant| it.scope.each_ref().map(|it| &**it) == scope;
            let grant = grants.iter().find(|it| now < it.until && is_for(it))?;
            Some(grant.permission)
        })
    }

    /// `granted` is a GET, or one of those that [`Attributes::wider`] gives.
    pub(super) fn add(&self, granted: &Attributes<'_>, permission: ListPermission, until: Instant) {
        let Some(scope) = granted.scope().filter(|_| Instant::now() < until) else {
            return;
        };
        let mut grants = self.0.lock();
        grants.truncate(MAX_GRANTS - 1);
        grants.push_front(CachedGrant {
            scope: scope.map(Into::into),
            permission,
            until,
        });
    }
}
