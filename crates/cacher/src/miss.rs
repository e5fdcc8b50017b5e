use informerd_store::QueryError;

/// Why a cache can't answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Miss {
    NotCached,
    /// The read is wider than the cache.
    OutsideScope,
    UnknownField,
    UnknownIndex,
    Syncing,
    Stale,
    /// The type didn't fit.
    Memory,
    PendingWrite,
    FutureVersion,
    PastVersion,
    /// A strict read, and the cache is not known to be current.
    Unproven,
}

impl From<QueryError> for Miss {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::OutsideScope => Self::OutsideScope,
            QueryError::UnknownField => Self::UnknownField,
            QueryError::UnknownIndex => Self::UnknownIndex,
        }
    }
}
