//! `Cache-Status` (RFC 9211), and the `Warning` of a stale answer.

use super::Response;
use http::{HeaderValue, header};
use informerd_cacher::Miss;
use informerd_upstream::{CACHE_STATUS, HIT};
use informerd_wire::options::Unsupported;
use std::time::Duration;

/// Who answered a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Hit,
    Forwarded(Bypass),
    Refused,
}

/// Why a request is forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bypass {
    Write,
    NonResource,
    Subresource,
    Malformed,
    UnknownParameter,
    LongSelector,
    MediaType,
    /// A discovery or OpenAPI document that isn't held.
    Discovery,
    Cache(Miss),
    /// The caller may not make the read.
    Unauthorized,
    /// Upstream could not say whether the caller may make the read.
    Unreviewed,
    /// The caller has made too few reads to pay for the reviews that this one needs.
    Deferred,
    /// `--bypass` is on, or the cache has yet to catch up with what was read while it was.
    Switch,
}

impl Bypass {
    /// The `fwd` of RFC 9211, and informerd's own `detail`.
    pub(crate) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Write => ("method", "write"),
            Self::NonResource => ("bypass", "non-resource"),
            Self::Subresource => ("bypass", "subresource"),
            Self::Malformed => ("request", "malformed"),
            Self::UnknownParameter => ("request", "unknown-parameter"),
            Self::LongSelector => ("request", "long-selector"),
            Self::MediaType => ("vary-miss", "media-type"),
            Self::Switch => ("bypass", "bypass"),
            Self::Discovery => ("miss", "miss"),
            // A caller without rights must not learn which types are cached.
            Self::Cache(Miss::NotCached)
            | Self::Unauthorized
            | Self::Unreviewed
            | Self::Deferred => ("bypass", "not-cached"),
            Self::Cache(Miss::OutsideScope) => ("bypass", "outside-scope"),
            Self::Cache(Miss::UnknownField | Miss::UnknownIndex) => ("request", "unknown-field"),
            Self::Cache(Miss::Syncing) => ("miss", "syncing"),
            Self::Cache(Miss::Stale) => ("stale", "stale"),
            Self::Cache(Miss::Memory) => ("bypass", "memory"),
            Self::Cache(Miss::PendingWrite) => ("stale", "pending-write"),
            Self::Cache(Miss::FutureVersion) => ("stale", "future-version"),
            Self::Cache(Miss::PastVersion) => ("miss", "past-version"),
            Self::Cache(Miss::Unproven) => ("request", "unproven"),
        }
    }

    /// Whether every reader of the type is being forwarded at once.
    pub(crate) fn is_stampede(self) -> bool {
        matches!(
            self,
            Self::Cache(Miss::Syncing | Miss::Stale) | Self::Unreviewed
        )
    }

    /// Whether the cache is likely to answer the same client a minute later.
    pub(crate) fn is_transient(self) -> bool {
        use Miss::{FutureVersion, PastVersion, PendingWrite, Unproven};
        self.is_stampede()
            || matches!(
                self,
                Self::Cache(PendingWrite | FutureVersion | PastVersion | Unproven)
            )
    }
}

impl From<Miss> for Bypass {
    fn from(miss: Miss) -> Self {
        Self::Cache(miss)
    }
}

impl From<Unsupported> for Bypass {
    fn from(unsupported: Unsupported) -> Self {
        match unsupported {
            Unsupported::Malformed => Self::Malformed,
            Unsupported::UnknownParameter => Self::UnknownParameter,
            Unsupported::LongSelector => Self::LongSelector,
        }
    }
}

impl Outcome {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Refused => "refused",
            Self::Forwarded(Bypass::Unauthorized) => "unauthorized",
            Self::Forwarded(Bypass::Unreviewed) => "unreviewed",
            Self::Forwarded(Bypass::Deferred) => "deferred",
            Self::Forwarded(bypass) => bypass.names().1,
        }
    }

    /// Adds this instance to the list, after any that is upstream of it.
    pub(crate) fn mark(self, response: &mut Response) {
        let own = match self {
            Self::Hit => HeaderValue::from_static(HIT),
            Self::Refused => HeaderValue::from_static("informerd; detail=refused"),
            Self::Forwarded(bypass) => {
                let (kind, reason) = bypass.names();
                let text = format!("informerd; fwd={kind}; detail={reason}");
                text.try_into().expect("the names are plain words")
            }
        };
        let headers = response.headers_mut();
        let list = headers.get(CACHE_STATUS).and_then(|earlier| {
            HeaderValue::try_from([earlier.as_bytes(), b", ", own.as_bytes()].concat()).ok()
        });
        headers.insert(CACHE_STATUS, list.unwrap_or(own));
    }
}

/// The warning's text leaves the age out, since clients print each distinct warning.
pub(crate) fn mark_stale(response: &mut Response, age: Duration) {
    let warning =
        r#"299 - "informerd: the apiserver is unreachable, so this answer may be out of date""#;
    let headers = response.headers_mut();
    if !headers.contains_key(header::AGE) {
        headers.append(header::WARNING, HeaderValue::from_static(warning));
        headers.insert(header::AGE, age.as_secs().into());
    }
}
