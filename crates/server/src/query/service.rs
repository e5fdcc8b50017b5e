use super::answer::Answer;
use crate::{
    auth::{Caller, Mode},
    query_pool::Work,
    read::CacheService,
    request::{ApiError, Outcome, RequestInfo, Response},
    scalings::Scalings,
};
use axum::response::IntoResponse;
use informerd_store::Reservation;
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
    _reservation: Reservation,
}

/// Why a query has no answer.
#[derive(Debug)]
pub struct QueryError(ApiError);

/// One call of the service.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) service: &'a QueryService,
    pub(super) asker: &'a Asker,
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
        self,
        query: impl FnOnce(&Work<'_>) -> Result<Answer<T>, ApiError> + Send + 'static,
    ) -> Result<Answered<T>, QueryError> {
        let Asker { info, caller, .. } = self.asker;
        let share = self.service.caches.pool.share(info, caller.as_ref());
        let (answer, _reservation) = share.run(query).await?;
        Ok(Answered {
            answer,
            _reservation,
        })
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
