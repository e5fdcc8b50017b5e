use informerd_upstream as upstream;
use informerd_wire::Malformed;
use std::time::Duration;

/// Why a reflector can't keep its cache current. Each message names the remedy, where there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyncError {
    #[error(transparent)]
    Upstream(upstream::Error),
    #[error(
        "informerd may not read it: {0}. Grant its identity list and watch on this type, or narrow the cache with --namespace"
    )]
    Forbidden(informerd_wire::Status),
    #[error("the apiserver refuses its selectors: {0}")]
    Selector(informerd_wire::Status),
    #[error("the cluster no longer serves it")]
    Absent,
    #[error(
        "it comes from an aggregated API server, whose answers informerd can't reproduce; its reads are forwarded"
    )]
    Aggregated,
    #[error(
        "it may come from an aggregated API server, so its reads are forwarded. Grant informerd's identity list on apiservices, which would tell"
    )]
    MaybeAggregated,
    #[error("custom resources have no protobuf form")]
    NoProtobuf,
    #[error(
        "it doesn't fit in memory, so its reads are forwarded. Raise --memory-limit, or narrow the cache with --namespace"
    )]
    TooLarge,
    /// The objects or the list in progress went away under the reflector. The cacher's phase says why.
    #[error("its objects were dropped")]
    Dropped,
}

impl SyncError {
    /// Whether upstream is out of reach, as opposed to saying no.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Upstream(error) if error.is_outage())
    }

    /// Whether the cached objects are of no more use.
    pub(crate) fn is_permanent(&self) -> bool {
        !matches!(self, Self::Upstream(_) | Self::Forbidden(_))
    }

    /// The least time before another attempt is worth making.
    pub(crate) fn pause(&self) -> Duration {
        match self {
            Self::Upstream(error) => error.retry_after(),
            Self::Forbidden(_) | Self::Absent | Self::TooLarge | Self::Dropped => Duration::ZERO,
            Self::Selector(_) | Self::Aggregated | Self::MaybeAggregated | Self::NoProtobuf => {
                Duration::from_secs(300)
            }
        }
    }
}

impl From<upstream::Error> for SyncError {
    fn from(error: upstream::Error) -> Self {
        match error {
            upstream::Error::Status(status) if status.code == 403 => Self::Forbidden(status),
            error if error.code() == Some(404) => Self::Absent,
            error => Self::Upstream(error),
        }
    }
}

impl From<Malformed> for SyncError {
    fn from(malformed: Malformed) -> Self {
        Self::Upstream(malformed.into())
    }
}
