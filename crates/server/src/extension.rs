//! What informerd adds to the API. The apiserver can't answer these reads, so none is forwarded.

use crate::{Proxy, call::Call, outcome::Bypass, refusal::Refusal};
use http::StatusCode;
use informerd_cacher::Miss;
use informerd_wire::{
    fields::{self, FieldSelector},
    path::ResourcePath,
    projection::{self, Projection},
    query::Parameters,
};
use std::{fmt, sync::Arc};

/// What a read's query asks of them.
#[derive(Default)]
pub(crate) struct Extensions {
    pub(crate) projection: Option<Arc<Projection>>,
    /// If the field selector names an index, its other terms.
    pub(crate) known_fields: Option<String>,
}

/// Of a read that has several, the one that allows the fewest forms of answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    Topology,
    Projection,
    Index,
}

/// Why the cache can't answer such a read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Obstacle(Bypass);

impl Extensions {
    /// Leaves `query` with only parameters that the apiserver knows.
    pub(crate) fn take(path: &ResourcePath, query: &mut Parameters<'_>) -> Result<Self, Refusal> {
        let projection = query
            .get(projection::PARAMETER)
            .map(str::parse)
            .transpose()?;
        query.remove(projection::PARAMETER);
        let selects = path.name.is_none() || path.legacy_watch;
        let fields = query
            .get("fieldSelector")
            .filter(|it| selects && it.contains(fields::INDEX));
        Ok(Self {
            projection: projection.map(Arc::new),
            known_fields: fields.and_then(|it| FieldSelector::parse(it)?.without_indexes()),
        })
    }
}

impl Feature {
    pub(crate) fn of(proxy: &Proxy, call: &Call<'_>) -> Option<Self> {
        let filtered = |path: &ResourcePath| informerd_topology::filters(&path.resource);
        let reads_a_view = || match &call.path {
            Some(path) if filtered(path) => true,
            Some(path) if path.regular => false,
            // A gateway may resolve `..` where the apiserver wouldn't.
            _ => ResourcePath::parse_resolved(call.head.uri.path()).is_some_and(|it| filtered(&it)),
        };
        if proxy.topology.is_some() && call.head.method.is_safe() && reads_a_view() {
            Some(Self::Topology)
        } else if call.extensions.projection.is_some() {
            Some(Self::Projection)
        } else {
            call.extensions.known_fields.as_ref().map(|_| Self::Index)
        }
    }

    pub(crate) fn refusal(self, proxy: &Proxy, call: &Call<'_>, bypass: Bypass) -> Refusal {
        match (bypass, &call.path) {
            (Bypass::Cache(Miss::UnknownIndex), Some(path)) => {
                Refusal::NoSuchIndex(proxy.registry.indexes(&path.resource).join(", "))
            }
            _ => Refusal::Unanswerable(self, Obstacle(bypass)),
        }
    }
}

impl Obstacle {
    pub(crate) fn code(self, feature: Feature) -> (StatusCode, &'static str) {
        match (self.0, feature) {
            (Bypass::Cache(Miss::PastVersion), _) => (StatusCode::GONE, "Expired"),
            (bypass, _) if bypass.passes() => (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
            (Bypass::MediaType, Feature::Topology) => (StatusCode::NOT_ACCEPTABLE, "NotAcceptable"),
            _ => (StatusCode::BAD_REQUEST, "BadRequest"),
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Topology => "this node's view of endpoints",
            Self::Projection => "an answer with keepFields",
            Self::Index => "a selection by an index",
        })
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.0 {
            Bypass::Cache(Miss::PastVersion) => "no longer holds that version; list again",
            bypass if bypass.passes() => "can't answer yet",
            Bypass::Cache(Miss::NotCached) => {
                "lacks a type that this takes; see --resource and /informerd/readyz"
            }
            Bypass::Cache(Miss::OutsideScope) => "holds only some objects of this type",
            Bypass::Cache(Miss::Memory) => "doesn't fit in --memory-limit",
            Bypass::Cache(Miss::UnknownField) => "can't select this type by that field",
            Bypass::MediaType => {
                "has it in no form that the Accept header allows; ask for application/json"
            }
            Bypass::LongSelector => "takes no selectors with that many requirements",
            Bypass::Subresource => "holds no subresource",
            _ => "doesn't understand this request's path or parameters",
        };
        write!(f, "{cause} ({})", self.0.names().1)
    }
}
