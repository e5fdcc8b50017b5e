//! The connections that use one cluster, and whether any of them has a request open there.
//!
//! A request takes no lock and reads no clock for this. Each [`Visit`] has a [`ConnectionInfo`] of
//! its own, which a request, its response's body and an upgraded connection all keep. So the count
//! of references to that value tells whether anything is open.

use crate::{request::ConnectionInfo, stats::CountedBody, transport::ClientChain};
use axum::body::Body;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use std::{
    convert::Infallible,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::time::{Instant, sleep, timeout};

/// How long a stop waits for open requests that are no watches.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const DRAIN_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) type ResponseFuture = BoxFuture<'static, Result<Response<CountedBody>, Infallible>>;

/// Makes all the layers of one cluster, for one connection.
pub(crate) type MakeStack =
    Box<dyn Fn(Arc<ConnectionInfo>, Option<ClientChain>) -> Stack + Send + Sync>;
type Stack = Box<dyn FnMut(Request<Body>) -> ResponseFuture + Send>;

pub(crate) struct Visits {
    make_stack: MakeStack,
    /// False for a cluster that never stops, whose visits need no record.
    can_end: bool,
    /// `None` once the cluster has begun to stop.
    records: Mutex<Option<Vec<Record>>>,
    last_use: Mutex<Instant>,
}

/// One connection's use of one cluster. Its stack remembers what the caller may do there.
pub(crate) struct Visit {
    stack: Stack,
    was_used: Arc<AtomicBool>,
}

struct Record {
    connection: Weak<ConnectionInfo>,
    /// The references to `connection` that the stack holds.
    at_rest: usize,
    /// The visit has the only other reference to this.
    was_used: Arc<AtomicBool>,
    evict: Box<dyn FnOnce() + Send>,
}

impl Visits {
    pub(crate) fn new(make_stack: MakeStack, can_end: bool) -> Self {
        Self {
            make_stack,
            can_end,
            records: Mutex::new(Some(Vec::new())),
            last_use: Mutex::new(Instant::now()),
        }
    }

    /// Returns `None` once the cluster has begun to stop. A later stop calls `evict`, which must
    /// drop the visit, or else a quiet connection would keep the cluster's memory.
    pub(crate) fn begin(
        &self,
        connection: &Arc<ConnectionInfo>,
        chain: Option<ClientChain>,
        evict: impl FnOnce() + Send + 'static,
    ) -> Option<Visit> {
        let was_used = Arc::<AtomicBool>::default();
        if !self.can_end {
            let stack = (self.make_stack)(connection.clone(), chain);
            return Some(Visit { stack, was_used });
        }
        let own = Arc::new(ConnectionInfo {
            address: connection.address,
            draining: connection.draining.child_token(),
            tasks: connection.tasks.clone(),
            stall_limit: connection.stall_limit.clone(),
            _permits: Box::new(connection.clone()),
        });
        let connection = Arc::downgrade(&own);
        let stack = (self.make_stack)(own, chain);
        self.records.lock().as_mut()?.push(Record {
            at_rest: connection.strong_count(),
            connection,
            was_used: was_used.clone(),
            evict: Box::new(evict),
        });
        Some(Visit { stack, was_used })
    }

    /// The time since a call of this last found a new or an open request. Call it regularly.
    pub(crate) fn unused_for(&self) -> Duration {
        let mut last_use = self.last_use.lock();
        if let Some(records) = &mut *self.records.lock() {
            let mut is_used = false;
            records.retain(|record| {
                is_used |= record.was_used.swap(false, Relaxed) || record.has_open_request();
                record.connection.strong_count() > 0
            });
            if is_used {
                *last_use = Instant::now();
            }
        }
        last_use.elapsed()
    }

    /// Ends all visits and their watches, and waits briefly for their other requests.
    pub(crate) async fn end(&self) {
        let records = self.records.lock().take();
        let mut connections = Vec::new();
        for record in records.into_iter().flatten() {
            if let Some(connection) = record.connection.upgrade() {
                connection.draining.cancel();
            }
            (record.evict)();
            connections.push(record.connection);
        }
        let drained = async {
            while connections.iter().any(|it| it.strong_count() > 0) {
                sleep(DRAIN_INTERVAL).await;
            }
        };
        let _ = timeout(DRAIN_TIMEOUT, drained).await;
    }
}

impl Visit {
    pub(crate) fn call(&mut self, request: Request<Body>) -> ResponseFuture {
        self.was_used.store(true, Relaxed);
        (self.stack)(request)
    }
}

impl Record {
    fn has_open_request(&self) -> bool {
        let has_stack = Arc::strong_count(&self.was_used) > 1;
        self.connection.strong_count() > if has_stack { self.at_rest } else { 0 }
    }
}
