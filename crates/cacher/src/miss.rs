use informerd_store::SelectionError;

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

impl From<SelectionError> for Miss {
    fn from(error: SelectionError) -> Self {
        match error {
            SelectionError::OutsideScope => Self::OutsideScope,
            SelectionError::UnknownField => Self::UnknownField,
            SelectionError::UnknownIndex => Self::UnknownIndex,
        }
    }
}
