//! What informerd adds to the API. The apiserver can't answer these reads, so none is forwarded.

use super::{ApiError, Bypass};
use http::StatusCode;
use informerd_cacher::Miss;

/// A feature that only the cache can serve. A request that uses several counts as the first of
/// them, which allows the fewest forms of answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CacheOnly {
    Past,
    Topology,
    Projection,
    Query,
    Index,
}

impl CacheOnly {
    /// The error for a read that would otherwise be forwarded for `bypass`.
    pub(crate) fn unavailable(self, bypass: Bypass) -> ApiError {
        let feature = match self {
            Self::Past => "an answer from the past",
            Self::Topology => "this node's view of endpoints",
            Self::Projection => "an answer with keepFields",
            Self::Query => "an answer with where, sortBy or countBy",
            Self::Index => "a selection by an index",
        };
        let code = match (bypass, self) {
            (Bypass::Cache(Miss::PastVersion), _)
            | (Bypass::Cache(Miss::OutsideScope) | Bypass::Subresource, Self::Past) => {
                StatusCode::GONE
            }
            _ if bypass.is_transient() => StatusCode::TOO_MANY_REQUESTS,
            (Bypass::MediaType, Self::Topology | Self::Past) => StatusCode::NOT_ACCEPTABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        let cause = match bypass {
            Bypass::Cache(Miss::PastVersion) => "no longer holds that version; list again",
            bypass if bypass.is_transient() => "can't answer yet",
            Bypass::Cache(Miss::NotCached) => {
                "does not hold a type that this request needs; see --resource and /informerd/readyz"
            }
            Bypass::Cache(Miss::OutsideScope) => "holds only some objects of this type",
            Bypass::Cache(Miss::Memory) => "doesn't fit in --memory-limit",
            Bypass::Cache(Miss::UnknownField) => "can't select this type by that field",
            Bypass::Cache(Miss::UnknownIndex) => "has no such index",
            Bypass::MediaType => {
                "has it in no form that the Accept header allows; ask for application/json"
            }
            Bypass::LongSelector => "takes no selectors with that many requirements",
            Bypass::Subresource => "holds no subresource",
            _ => "doesn't understand this request's path or parameters",
        };
        let (_, detail) = bypass.names();
        ApiError::new(
            code,
            format_args!("{feature} can only come from the cache, which {cause} ({detail})"),
        )
    }
}
