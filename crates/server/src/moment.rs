//! One moment of the record, and the errors that say which times can be read instead.

use crate::request::ApiError;
use http::StatusCode;
use informerd_cacher::{
    Cacher, QueriedType, SavedDiscovery, TypeRead,
    past::{PastError, Record, Scope, Span},
};
use itertools::Itertools;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use std::{sync::Arc, time::SystemTime};

pub(crate) struct Moment {
    record: Arc<dyn Record>,
    pub(crate) time: SystemTime,
    /// Those of all times.
    spans: Vec<Span>,
}

pub(crate) fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or_default()
}

pub(crate) fn not_recorded(message: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::GONE, message)
}

impl Moment {
    /// Fails unless something was recorded at `time`.
    pub(crate) async fn at(
        record: Option<&Arc<dyn Record>>,
        time: SystemTime,
    ) -> Result<Self, ApiError> {
        let record = record
            .ok_or_else(|| not_recorded("the past is known only to an instance with --record"))?;
        let this = Self {
            spans: record.spans(time).await,
            record: record.clone(),
            time,
        };
        match this.spans.iter().any(|it| it.has(time)) {
            true => Ok(this),
            false => Err(this.missing("nothing was recorded", this.spans.iter())),
        }
    }

    /// The scopes that were being recorded.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.spans
            .iter()
            .filter(|it| it.has(self.time))
            .map(|it| &it.scope)
            .unique()
    }

    pub(crate) async fn discovery(&self) -> Result<Arc<SavedDiscovery>, ApiError> {
        let discovery = self.record.discovery(self.time).await;
        discovery.map_err(|error| self.failed("discovery", error))
    }

    /// A frozen cacher of `scope`. The caller must have the right to list that.
    pub(crate) async fn read(&self, scope: Scope) -> Result<Arc<Cacher>, ApiError> {
        let place = scope
            .namespace
            .iter()
            .map(|it| format!(" in the namespace {it}"))
            .join("");
        let what = format!("{}{place}", scope.resource);
        if scope.resource.holds_secrets() {
            return Err(not_recorded(format_args!(
                "{what} are never recorded, since they hold Secrets"
            )));
        }
        if self.scopes().any(|it| it.includes(&scope)) {
            let read = self.record.read(scope, self.time).await;
            return read.map_err(|error| self.failed(&what, error));
        }
        let is_narrower = |it: &Scope| scope.includes(it);
        let extent = if self.scopes().any(is_narrower) {
            "recorded only in some namespaces"
        } else {
            "not recorded"
        };
        let own = self.spans.iter().filter(|it| it.scope.includes(&scope));
        Err(self.missing(&format!("{what} were {extent}"), own))
    }

    /// Reads a type in `namespace`, or else in all. Failing those, it reads the single ones that were
    /// recorded.
    pub(crate) async fn read_type(
        &self,
        queried: &QueriedType,
        namespace: Option<String>,
    ) -> Result<Vec<TypeRead>, ApiError> {
        let recorded = self.scopes().filter(|it| queried.takes(&it.resource));
        let version = recorded.min_by_key(|it| it.resource != queried.api.resource);
        let resource = version
            .map_or(&queried.api.resource, |it| &it.resource)
            .clone();
        let wanted = Scope {
            resource,
            namespace,
        };
        let mut scopes = Vec::from_iter(self.scopes().filter(|it| wanted.includes(it)).cloned());
        if scopes.is_empty() || scopes.contains(&wanted) {
            scopes = vec![wanted];
        }
        scopes.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        let mut reads = Vec::new();
        for scope in scopes {
            let (namespace, frozen) = (scope.namespace.clone(), self.read(scope).await?);
            let result = frozen.read_frozen(None).map(|read| (frozen, read));
            reads.push(TypeRead { namespace, result });
        }
        Ok(reads)
    }

    fn failed(&self, what: &str, error: PastError) -> ApiError {
        let code = match error {
            PastError::NotRecorded | PastError::Damaged => StatusCode::GONE,
            PastError::TooLarge => StatusCode::BAD_REQUEST,
            PastError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        ApiError::new(
            code,
            format_args!("can't read {what} at {}: {error}", timestamp(self.time)),
        )
    }

    /// Names the recorded times on either side, in a form that can be asked for.
    fn missing<'a>(&self, what: &str, spans: impl Iterator<Item = &'a Span> + Clone) -> ApiError {
        let before = spans
            .clone()
            .filter(|it| it.until < self.time)
            .max_by_key(|it| it.until);
        let after = spans
            .filter(|it| it.since > self.time)
            .min_by_key(|it| it.since);
        let before = before.map(|it| within(it, it.until, RoundMode::Floor));
        let after = after.map(|it| within(it, it.since, RoundMode::Ceil));
        let nearest = match (before, after) {
            (Some(before), Some(after)) => {
                format!("the nearest recorded times are {before} and {after}")
            }
            (Some(time), None) | (None, Some(time)) => {
                format!("the nearest recorded time is {time}")
            }
            (None, None) => "nor at any other time: only the cached types are recorded".into(),
        };
        not_recorded(format_args!(
            "{what} at {}; {nearest}",
            timestamp(self.time)
        ))
    }
}

/// An `end` of a span, rounded to a second if that is in the span too.
fn within(span: &Span, end: SystemTime, inwards: RoundMode) -> Timestamp {
    let rounded = timestamp(end).round(TimestampRound::new().smallest(Unit::Second).mode(inwards));
    rounded
        .ok()
        .filter(|it| span.has((*it).into()))
        .unwrap_or(timestamp(end))
}
