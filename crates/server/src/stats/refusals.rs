//! The requests that informerd has refused itself.

use super::ResourceLabel;
use crate::request::{Cause, RequestInfo, Response};
use dashmap::DashMap;
use foldhash::quality::RandomState;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

const MAX_CAUSE_BYTES: usize = 200;

/// By type, verb and code, none of which a client can make up.
#[derive(Default)]
pub(crate) struct Refusals(DashMap<(ResourceLabel, &'static str, u16), Refusal, RandomState>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub resource: String,
    pub verb: String,
    pub code: u16,
    pub requests: u64,
    /// The start of what the latest of them was told.
    pub cause: String,
}

impl Refusals {
    /// `request` is `None` if it could not be parsed.
    pub(crate) fn add(
        &self,
        request: Option<&RequestInfo>,
        resource: &ResourceLabel,
        response: &Response,
    ) {
        let verb = request.map_or("other", RequestInfo::verb);
        let code = response.status().as_u16();
        let new = || Refusal {
            resource: resource.name().into(),
            verb: verb.into(),
            code,
            requests: 0,
            cause: String::new(),
        };
        let key = (resource.clone(), verb, code);
        let mut refusal = self.0.entry(key).or_insert_with(new);
        refusal.requests += 1;
        let cause = response.extensions().get().map_or("", |Cause(it)| it);
        refusal.cause = match cause.split_at(cause.floor_char_boundary(MAX_CAUSE_BYTES)) {
            (whole, "") => whole.into(),
            (start, _) => format!("{start}..."),
        };
    }

    pub(crate) fn most_frequent(&self, count: usize) -> Vec<Refusal> {
        let mut all = Vec::from_iter(self.0.iter().map(|it| it.clone()));
        all.sort_by_key(|it| Reverse(it.requests));
        all.truncate(count);
        all
    }
}
