//! Runs a query off the serving threads, and counts its answer against the memory limit.

use super::{answer::Answer, context::Context, coverage::Coverage};
use crate::request::{ApiError, Response, mark_stale};
use axum::response::IntoResponse;
use bytes::Bytes;
use http::header;
use informerd_cacher::Memory;
use informerd_store::Reservation;
use informerd_task::{Cancellation, run_query};
use informerd_wire::Encoding;
use serde::Serialize;

/// An answer is cut after this many bytes of items, since a diff can be as large as its object.
const MAX_ANSWER_BYTES: usize = 16 << 20;

/// A running query's bounds.
pub(super) struct Work<'a> {
    pub(super) cancellation: &'a Cancellation,
    memory: &'a Memory,
    reservation: Reservation,
    answer_bytes: usize,
}

/// A body that counts against the limit until the client has taken it.
struct CountedJson {
    json: Vec<u8>,
    _reservation: Reservation,
}

impl Context {
    pub(super) async fn run<T: Serialize>(
        &self,
        coverage: Coverage,
        query: impl FnOnce(&Coverage, &mut Work<'_>) -> Result<Answer<T>, ApiError> + Send + 'static,
    ) -> Result<Response, ApiError> {
        let memory = self.state.registry.memory().clone();
        let (pretty, stale) = (self.request.info.wants_pretty(), coverage.stale());
        let json = run_query(move |cancellation| {
            let mut work = Work {
                cancellation,
                memory: &memory,
                reservation: Reservation::default(),
                answer_bytes: 0,
            };
            let json = to_json(&query(&coverage, &mut work)?, pretty);
            Ok::<_, ApiError>(CountedJson {
                _reservation: memory.count_buffer(json.capacity()),
                json,
            })
        });
        let body = Bytes::from_owner(json.await.map_err(ApiError::too_many_requests)??);
        let content_type = [(header::CONTENT_TYPE, Encoding::Json.media_type())];
        let mut response = (content_type, body).into_response();
        if let Some(age) = stale {
            mark_stale(&mut response, age);
        }
        Ok(response)
    }
}

impl Work<'_> {
    pub(super) fn reserve(&mut self, bytes: usize) -> Result<(), ApiError> {
        let more = self.memory.try_reserve_buffers(bytes);
        self.reservation
            .merge(more.ok_or_else(ApiError::no_memory)?);
        Ok(())
    }

    /// Counts an item, which is in memory once as a value and once as text. Returns false if the
    /// answer is full.
    pub(super) fn admit(&mut self, item: &impl Serialize) -> Result<bool, ApiError> {
        if self.answer_bytes > MAX_ANSWER_BYTES {
            return Ok(false);
        }
        let bytes = to_json(item, true).len();
        self.answer_bytes += bytes;
        self.reserve(size_of_val(item) + 2 * bytes).map(|()| true)
    }

    /// Takes up to `limit` items, and returns whether there were more.
    pub(super) fn collect<T: Serialize>(
        &mut self,
        items: impl Iterator<Item = T>,
        limit: usize,
    ) -> Result<(Vec<T>, bool), ApiError> {
        let mut taken = Vec::new();
        for item in items {
            if taken.len() == limit || !self.admit(&item)? {
                return Ok((taken, true));
            }
            taken.push(item);
        }
        Ok((taken, false))
    }
}

impl AsRef<[u8]> for CountedJson {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

fn to_json(value: &impl Serialize, pretty: bool) -> Vec<u8> {
    let json = match pretty {
        true => serde_json::to_vec_pretty(value),
        false => serde_json::to_vec(value),
    };
    let mut json = json.expect("its keys are strings");
    json.push(b'\n');
    json
}
