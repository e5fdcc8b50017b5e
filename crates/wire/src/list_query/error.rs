use crate::json_path::BadPath;

/// The mistake in the value of one parameter.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadQuery {
    #[error(transparent)]
    Path(#[from] BadPath),
    #[error("column: needs a name, as in column:Restarts")]
    NoColumnName,
    #[error("{0:?} is no operator; use =, !=, <, <=, >, >=, ~ or !~")]
    UnknownOperator(String),
    #[error("there must be no space around {0:?}; put a value that has one there in quotes")]
    SpaceAround(String),
    #[error(
        "a value that begins with a quote must end with it; to find a quote, put the value in the other kind"
    )]
    Quote,
    #[error("a list has an empty value; write that as \"\", and a comma within a value as \\,")]
    EmptyInList,
    #[error(
        "{0:?} follows a comma, which means \"or\" between values; give each condition its own where, or put the whole value in quotes"
    )]
    ConditionInList(String),
    #[error(
        "{0:?} joins no conditions; give each its own where for \"and\", write PATH=A,B for \"or\", or put the whole value in quotes"
    )]
    Conjunction(&'static str),
    #[error("<, <=, > and >= take one value; write a comma within it as \\,")]
    OrderedList,
    #[error(
        "both paths have several values; compare within each item, as in spec.containers[?(@.resources.requests.cpu<@.resources.limits.cpu)]"
    )]
    BothPlural,
    #[error("{0:?} is no age; write it like 90s, 1h30m or 7d")]
    NoAge(String),
    #[error("{0:?} is no quantity or duration; write those like 1Gi, 500m or 1h30m")]
    NoQuantity(String),
    #[error(
        "{0:?} is no time; write it like 2026-03-01T12:00:00Z or now-20m, and in a URL write + as %2B"
    )]
    NoTime(String),
}
