use super::{answer::Answer, error::QueryError, parameters::QueryParameters};
use crate::{
    admission::Admission,
    auth::{Caller, Mode},
    authors::Authors,
    frame::Tab,
    moment::{Moment, timestamp},
    query_pool::Work,
    read::CacheService,
    request::{ApiError, Outcome, RequestInfo, Response},
    scalings::Scalings,
};
use axum::Router;
use informerd_cacher::past::Record;
use informerd_store::{Reservation, TypeInfo};
use informerd_upstream::discovery::ApiResource;
use informerd_wire::json::Node;
use jiff::Timestamp;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

/// Answers one cluster's queries across types. Whatever the front end, a call shows only what its
/// [`Asker`] may list, is as fresh as a LIST, takes the asker's share of the cores, and counts
/// against the memory limit.
pub struct QueryService {
    pub(crate) caches: CacheService,
    pub(crate) mode: Mode,
    pub(crate) scalings: Arc<Scalings>,
    pub(crate) authors: Arc<Authors>,
    pub(crate) record: Option<Arc<dyn Record>>,
    pub(crate) admission: Admission,
    pub(crate) extension: Arc<dyn Extension>,
    /// Empty for the pod's own cluster.
    pub(crate) context: String,
}

/// What another crate builds on the [`QueryService`].
pub trait Extension: Send + Sync {
    /// Routes under `/informerd/`. No right to their paths is checked, so they must tell nothing
    /// but what the service gives their [`Asker`].
    fn routes(&self, service: Arc<QueryService>) -> Router;

    fn has_route(&self, path: &str) -> bool;

    /// Whether a route is a web page, which gets its errors as pages too.
    fn has_page(&self, path: &str) -> bool;

    /// The pages that the status links to, relative to `/informerd/`.
    fn tabs(&self) -> Vec<Tab>;

    /// An object's health in a few words, or nothing if there is nothing to say.
    fn status(&self, type_info: &TypeInfo, object: &Node<'_>, now: Timestamp) -> String;
}

/// Who asks a query. Each request under `/informerd/` has one among its extensions, and there is
/// no other way to get one. A request that asks with it counts in the metrics.
#[derive(Clone)]
pub struct Asker {
    pub(super) info: Arc<RequestInfo>,
    /// `None` in shared mode.
    pub(super) caller: Option<Caller>,
    has_asked: Arc<AtomicBool>,
}

/// An answer, which counts against the memory limit until this is dropped.
#[derive(Debug)]
pub struct Answered<T> {
    pub answer: Answer<T>,
    pub(super) reservation: Reservation,
}

/// One call of the service.
pub(super) struct Call<'a> {
    pub(super) service: &'a QueryService,
    pub(super) asker: &'a Asker,
    pub(super) era: Era,
}

/// What a call reads its objects from.
pub(super) enum Era {
    Present,
    /// The caches, as a watch has them: no read waits for a write or a proof.
    Watched,
    /// A moment of the record, with the types that were served then.
    Past(Moment, Vec<ApiResource>),
}

impl QueryService {
    /// The context's name, if every asker may know it.
    pub fn context(&self) -> Option<&str> {
        let is_known = matches!(self.mode, Mode::Shared(_)) && !self.context.is_empty();
        is_known.then_some(&self.context)
    }

    pub fn has_record(&self) -> bool {
        self.record.is_some()
    }
}

impl Asker {
    pub(crate) fn new(info: Arc<RequestInfo>, caller: Option<Caller>) -> Self {
        Self {
            info,
            caller,
            has_asked: Arc::default(),
        }
    }

    /// The parameters of its request. Fails if it has any but those that are `known`.
    pub fn parameters(&self, known: &[&str]) -> Result<QueryParameters<'_>, QueryError> {
        QueryParameters::parse(self.info.head.uri.query(), known)
    }

    /// The time in `/informerd/at/TIME`.
    pub fn at(&self) -> Option<Timestamp> {
        self.info.at.map(timestamp)
    }

    pub(crate) fn note_query(&self) {
        self.has_asked.store(true, Relaxed);
    }

    /// Returns `None` if the request has asked no query.
    pub(crate) fn outcome(&self, response: &Response) -> Option<Outcome> {
        let outcome = match response.status().as_u16() {
            // As for a GET, a cache can know that an object is missing.
            200..=399 | 404 => Outcome::Hit,
            _ => Outcome::Refused,
        };
        self.has_asked.load(Relaxed).then_some(outcome)
    }
}

impl<T> Answered<T> {
    /// Under `--serve-stale`, the longest that one of its caches has been out of touch.
    pub fn stale(&self) -> Option<Duration> {
        let ages = self.answer.covered.iter().filter_map(|it| it.stale_seconds);
        ages.max().map(Duration::from_secs)
    }
}

impl Call<'_> {
    pub(super) fn now(&self) -> Timestamp {
        match &self.era {
            Era::Past(moment, _) => timestamp(moment.time),
            _ => Timestamp::now(),
        }
    }

    pub(super) fn served(&self) -> Vec<ApiResource> {
        match &self.era {
            Era::Past(_, served) => served.clone(),
            _ => self.service.caches.registry.served_types(),
        }
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Work<'_>) -> Result<Answer<T>, ApiError> + Send + 'static,
    ) -> Result<Answered<T>, QueryError> {
        let (answer, reservation) = self.work(query).await?;
        Ok(Answered {
            answer,
            reservation,
        })
    }

    /// Also returns the memory that `query` has kept.
    pub(super) async fn work<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Work<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<(T, Reservation), ApiError> {
        let Asker { info, caller, .. } = self.asker;
        let share = self.service.caches.pool.share(info, caller.as_ref());
        share.run(query).await
    }
}
