//! `--bypass`: upstream answers, and beside that the caches are asked whether they would have.

use super::{Dispatcher, UNPROVEN, upstream_failed};
use crate::{
    admission::ForwardedWatch,
    auth::{Caller, Grant},
    consistency::Freshness,
    forward::ForwardError,
    middleware::{Authorized, PutOffReview, Reply},
    read::ReadError,
    request::{Bypass, Outcome, RequestInfo, RestOfWatch, Successor},
    stats::{BypassedRead, ResourceLabel},
};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream, stream::BoxStream};
use informerd_cacher::CacheWatcher;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

/// A rehearsal may wait some seconds for a cache, long after its client has had the answer. Reads
/// beyond this many count as no hits.
pub(crate) const MAX_REHEARSALS: usize = 1024;

/// Each watch that leaves its cache opens a connection upstream. So they leave at random times, in
/// a period that is this long for each watch, up to a limit.
const SPREAD_PER_WATCH: Duration = Duration::from_millis(5);
const MAX_SPREAD: Duration = Duration::from_secs(20);

impl Dispatcher {
    pub(super) async fn bypass(
        self: &Arc<Self>,
        mut request: Authorized,
        review: PutOffReview,
        freshness: Freshness,
    ) -> Reply {
        let info = request.info.clone();
        if info.is_watch()
            && let Err(no_room) = self.admission.forward_watch()
        {
            return self
                .keep_on_cache(request, review, freshness)
                .await
                .unwrap_or_else(|_| Reply::refused(no_room));
        }
        let read = self.stats.bypassed.begin(info.is_watch());
        let mut reply = if info.is_discovery() {
            let is_held = self.discovery.holds(&info);
            self.judge(&info, &read, async move {
                review.await?;
                is_held.then_some(None).ok_or(Bypass::Discovery)
            });
            self.fetch_document(&info, request.caller.as_ref()).await
        } else {
            let rehearsal = self.clone().rehearse(info.clone(), review, freshness);
            self.judge(&info, &read, rehearsal);
            // A watch over a WebSocket outlasts its response's body.
            request.watch_end = request.watch_end.map(|end| end.holding(read.clone()));
            self.forward(request, Bypass::Switch, freshness).await
        };
        // The switch may have been turned off meanwhile.
        self.caches.switch.note_use();
        reply.response = read.measure(reply.response);
        reply
    }

    /// A forwarded watch takes more memory than a hit, and the switch must lock no watcher out.
    async fn keep_on_cache(
        &self,
        request: Authorized,
        review: PutOffReview,
        freshness: Freshness,
    ) -> Result<Reply, Bypass> {
        let (caller, watch_end) = (request.caller.as_ref(), request.watch_end.as_ref());
        self.answer(&request.info, caller, review.await?, freshness, watch_end)
            .await
    }

    /// Forwards a read whose cache is behind what was read while the switch was on.
    pub(super) async fn forward_until_caught_up(
        &self,
        request: Authorized,
        grant: Grant,
        freshness: Freshness,
    ) -> Reply {
        self.stats
            .add_forward(self.label(&request.info), Bypass::Switch);
        match self.serves_stale() {
            true => {
                self.forward_unless_offline(request, Bypass::Switch, grant, freshness)
                    .await
            }
            false => self.forward(request, Bypass::Switch, freshness).await,
        }
    }

    fn label(&self, request: &RequestInfo) -> ResourceLabel {
        ResourceLabel::of(request, self.caches.registry.catalog())
    }

    /// Counts `read` as a hit that was not taken, or under the reason why it would have been none.
    fn judge(
        &self,
        request: &RequestInfo,
        read: &Arc<BypassedRead>,
        rehearsal: impl Future<Output = Result<Option<CacheWatcher>, Bypass>> + Send + 'static,
    ) {
        let resource = self.label(request);
        let (stats, read) = (self.stats.clone(), read.clone());
        let Ok(permit) = self.rehearsals.clone().try_acquire_owned() else {
            return stats.add_forward(resource, Bypass::Switch);
        };
        tokio::spawn(async move {
            let verdict = rehearsal.await.map(|watcher| read.would_hit(watcher));
            stats.add_forward(resource, verdict.err().unwrap_or(Bypass::Switch));
            drop(permit);
        });
    }

    async fn rehearse(
        self: Arc<Self>,
        request: Arc<RequestInfo>,
        review: PutOffReview,
        freshness: Freshness,
    ) -> Result<Option<CacheWatcher>, Bypass> {
        let permission = review.await?.permission;
        if self.is_always_forwarded(&request, freshness) {
            return Err(UNPROVEN);
        }
        let rehearsed = self.caches.rehearse(&request, permission, freshness).await;
        rehearsed.map_err(|error| match error {
            ReadError::Bypass(bypass) => bypass,
            ReadError::Refused(_) => Bypass::Switch,
        })
    }

    async fn fetch_document(&self, request: &RequestInfo, caller: Option<&Caller>) -> Reply {
        match self
            .discovery
            .bypass(request, caller, &self.admission)
            .await
        {
            Ok(response) => Reply::new(Some(Outcome::Forwarded(Bypass::Switch)), response),
            Err(ForwardError::Refused(error)) => Reply::refused(error),
            Err(ForwardError::Upstream(error)) => {
                upstream_failed(request, error, Bypass::Switch, caller)
            }
        }
    }
}

/// Moves an open watch from its cache to upstream once the switch is on. Ending the watch would do
/// for an informer, but `kubectl get --watch` and many scripts would exit.
pub(super) struct ToUpstream {
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) request: Arc<RequestInfo>,
    pub(super) caller: Option<Caller>,
    /// The memory for the watch upstream, which it has before it leaves its cache.
    pub(super) room: Mutex<Option<ForwardedWatch>>,
}

impl Successor for ToUpstream {
    fn due(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let Dispatcher {
                caches, admission, ..
            } = &*self.dispatcher;
            loop {
                caches.switch.on().await;
                let spread = SPREAD_PER_WATCH.mul_f64(admission.open_watches() as f64);
                sleep(spread.min(MAX_SPREAD).mul_f64(fastrand::f64())).await;
                match admission.forward_watch() {
                    Ok(room) if caches.switch.is_on() => return *self.room.lock() = Some(room),
                    Ok(_) => {}
                    Err(_) => sleep(MAX_SPREAD).await,
                }
            }
        })
    }

    fn events(self: Arc<Self>, rest: RestOfWatch) -> BoxStream<'static, Bytes> {
        let open = async move {
            let (dispatcher, caller) = (&self.dispatcher, self.caller.as_ref());
            let permit = self.room.lock().take()?;
            let forwarder = &dispatcher.forwarder;
            let events = forwarder.rest_of_watch(&self.request, caller, rest).await?;
            let read = dispatcher.stats.bypassed.begin(true);
            read.would_hit(permit);
            Some(events.inspect(move |event| read.add_bytes(event.len())))
        };
        let open = open.map(|events| stream::iter(events).flatten());
        open.flatten_stream().boxed()
    }
}
