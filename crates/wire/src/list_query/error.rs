use crate::json_path::BadPath;

/// The mistake in the value of one parameter.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadQuery {
    #[error(transparent)]
    Path(#[from] BadPath),
    #[error("column: needs a name, as in column:Restarts")]
    NoColumnName,
    #[error("it has no operator; write PATH OP VALUE, where OP is =, !=, <, <=, >, >= or ~")]
    NoOperator,
    #[error("{0:?} is no operator; use =, !=, <, <=, >, >= or ~")]
    UnknownOperator(String),
    #[error("there must be no space around {0:?}")]
    SpaceAround(&'static str),
    #[error("{0:?} is no age; write it like 90s, 1h30m or 7d")]
    NoAge(String),
    #[error(
        "{0:?} is no quantity or time; write those like 1Gi, 500m or 2026-03-01T12:00:00Z, and use column:Age for an age"
    )]
    NoQuantity(String),
    #[error("{0:?} is no time; write it like 2026-03-01T12:00:00Z, and in a URL write + as %2B")]
    NoTime(String),
}
