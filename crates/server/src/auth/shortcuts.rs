//! The wide grants that a connection has used lately, which spare most of its requests the lookup
//! of their decisions.

use super::question::Question;
use informerd_cacher::ListPermission;
use parking_lot::Mutex;
use std::collections::VecDeque;
use tokio::time::Instant;

const MOST: usize = 16;

#[derive(Default)]
pub(super) struct Shortcuts(Mutex<VecDeque<Shortcut>>);

struct Shortcut {
    /// The verb, group, version and resource.
    grant: [Box<str>; 4],
    /// Empty for the whole cluster.
    namespace: Box<str>,
    permission: ListPermission,
    /// When the first of the decisions behind it is due to be renewed.
    until: Instant,
}

impl Shortcuts {
    pub(super) fn find(&self, question: &Question<'_>) -> Option<ListPermission> {
        let (shortcuts, now) = (self.0.lock(), Instant::now());
        question.wider().find_map(|(_, wider)| {
            let (grant, namespace) = wider.scope()?;
            let is_for = |it: &Shortcut| {
                it.grant.each_ref().map(|it| &**it) == grant && &*it.namespace == namespace
            };
            Some(
                shortcuts
                    .iter()
                    .find(|it| now < it.until && is_for(it))?
                    .permission,
            )
        })
    }

    /// `wider` is one of those that [`Question::wider`] gives.
    pub(super) fn add(&self, wider: &Question<'_>, permission: ListPermission, until: Instant) {
        let Some((grant, namespace)) = wider.scope().filter(|_| Instant::now() < until) else {
            return;
        };
        let mut shortcuts = self.0.lock();
        shortcuts.truncate(MOST - 1);
        shortcuts.push_front(Shortcut {
            grant: grant.map(Into::into),
            namespace: namespace.into(),
            permission,
            until,
        });
    }
}
