//! Who made the latest writes that went through this instance.

use crate::auth::{Caller, UserName, UserNames};
use informerd_cacher::past::{Author, Record};
use informerd_store::Change;
use informerd_upstream::Upstream;
use informerd_wire::GroupVersionResource;
use parking_lot::Mutex;
use std::{collections::VecDeque, sync::Arc};

const MAX_AUTHORS: usize = 4096;

pub(crate) struct Authors {
    upstream: Upstream,
    /// `None` in shared mode, where every write is made as informerd's own user.
    users: Option<Arc<UserNames>>,
    record: Option<Arc<dyn Record>>,
    latest: Mutex<VecDeque<Author>>,
}

impl Authors {
    pub(crate) fn new(
        upstream: Upstream,
        users: Option<Arc<UserNames>>,
        record: Option<Arc<dyn Record>>,
    ) -> Self {
        Self {
            upstream,
            users,
            record,
            latest: Mutex::default(),
        }
    }

    /// Takes a write that upstream has accepted, and fills in its user. The write doesn't wait for that.
    pub(crate) fn note(self: &Arc<Self>, write: Author, caller: Option<&Caller>) {
        let user = match self.users.as_ref().zip(caller) {
            None => self.upstream.user_name(),
            Some((_, caller)) if caller.impersonates().is_some() => {
                caller.impersonates().map(String::from)
            }
            Some((users, caller)) => match users.of(caller, true) {
                UserName::Known(name) => name.map(String::from),
                UserName::Pending(lookup) => {
                    let this = self.clone();
                    tokio::spawn(async move { this.add(write, lookup.name().await.as_deref()) });
                    return;
                }
            },
        };
        self.add(write, user.as_deref());
    }

    fn add(&self, write: Author, user: Option<&str>) {
        let Some(user) = user.map(String::from) else {
            return;
        };
        let author = Author { user, ..write };
        // A record has no Secrets, and has the authors of all else.
        if let Some(record) = self
            .record
            .as_ref()
            .filter(|_| !author.resource.holds_secrets())
        {
            return record.note_author(author);
        }
        let mut latest = self.latest.lock();
        if latest.len() == MAX_AUTHORS {
            latest.pop_front();
        }
        latest.push_back(author);
    }

    /// The user and the manager of a change in a cache's history.
    pub(crate) fn of(
        &self,
        resource: &GroupVersionResource,
        change: &Change,
    ) -> Option<(String, String)> {
        let (uid, version) = (change.objects().last()?.uid(), change.version);
        let has_made = |it: &&Author| {
            it.version
                .map_or(change.after.is_none(), |it| it == version)
                && it.uid == uid
                && it.sent <= change.arrival.time
                && it.resource.shares_storage(resource)
        };
        let latest = self.latest.lock();
        latest
            .iter()
            .find(has_made)
            .map(|it| (it.user.clone(), it.manager.clone()))
    }
}
