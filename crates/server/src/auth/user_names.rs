//! Who a token belongs to, which only the access log needs to know.

use super::{Caller, attributes::ANONYMOUS, identity::Digest, review};
use informerd_upstream::Upstream;
use moka::sync::Cache;
use std::{sync::Arc, time::Duration};
use tokio::sync::OnceCell;

pub(crate) struct UserNames {
    upstream: Upstream,
    known: Cache<Digest, Arc<OnceCell<Option<Arc<str>>>>>,
}

impl UserNames {
    pub(crate) fn new(upstream: Upstream) -> Self {
        let known = Cache::builder()
            .max_capacity(32_768)
            .time_to_live(Duration::from_secs(600));
        Self {
            upstream,
            known: known.build(),
        }
    }

    /// Upstream is asked only about a token that it has `accepted`.
    pub(crate) async fn of(&self, caller: &Caller, accepted: bool) -> Option<Arc<str>> {
        let identity = caller.own();
        match identity.subject() {
            Some(name) => return Some(name.into()),
            None if identity.is_anonymous() => return Some(ANONYMOUS.into()),
            None if !accepted => return self.known.get(&identity.digest)?.get()?.clone(),
            None => {}
        }
        let ask = || async {
            match review::username(&self.upstream, identity).await {
                // The lines that wait for this answer have no name, and the next one asks again.
                Err(error) if error.is_outage() => {
                    self.known.invalidate(&identity.digest);
                    None
                }
                result => result.ok().map(Arc::from),
            }
        };
        let name = self.known.get_with(identity.digest, Arc::default);
        name.get_or_init(ask).await.clone()
    }
}
