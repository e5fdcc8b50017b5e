use super::answer::Answer;
use crate::{
    admission::Admission,
    auth::{Caller, Mode},
    authors::Authors,
    moment::Moment,
    query_pool::Work,
    read::CacheService,
    request::{ApiError, Outcome, RequestInfo, Response},
    scalings::Scalings,
};
use axum::response::IntoResponse;
use informerd_cacher::past::Record;
use informerd_store::Reservation;
use informerd_upstream::discovery::ApiResource;
use informerd_wire::Status;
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

/// Why a query has no answer.
#[derive(Debug)]
pub struct QueryError(pub(super) ApiError);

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

impl Asker {
    pub(crate) fn new(info: Arc<RequestInfo>, caller: Option<Caller>) -> Self {
        Self {
            info,
            caller,
            has_asked: Arc::default(),
        }
    }

    pub(crate) fn note_query(&self) {
        self.has_asked.store(true, Relaxed);
    }

    /// Returns `None` if the request has asked no query.
    pub(crate) fn outcome(&self, response: &Response) -> Option<Outcome> {
        let outcome = match response.status().as_u16() {
            // As for a GET, a cache can know that an object is missing.
            200..=299 | 404 => Outcome::Hit,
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

impl From<ApiError> for QueryError {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl From<QueryError> for Status {
    fn from(error: QueryError) -> Self {
        error.0.into()
    }
}

impl IntoResponse for QueryError {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}
