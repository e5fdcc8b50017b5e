use super::BadQuery;
use crate::{
    json_path::JsonPath,
    value::{Reading, Scalar, Value},
};
use std::{fmt, str::FromStr};

pub(super) const COLUMN: &str = "column:";

/// With all that end in `Replicas`, these are the counts that a workload's status leaves out at 0.
const COUNTS: [&str; 6] = [
    "failed",
    "numberAvailable",
    "numberUnavailable",
    "replicas",
    "succeeded",
    "updatedNumberScheduled",
];

/// Where a query finds the values of an object.
#[derive(Clone, Debug, PartialEq)]
pub enum QueryPath {
    Field(JsonPath),
    /// The name of a column in the type's Table.
    Column(String),
}

impl FromStr for QueryPath {
    type Err = BadQuery;

    fn from_str(text: &str) -> Result<Self, BadQuery> {
        match text.strip_prefix(COLUMN) {
            Some("") => Err(BadQuery::NoColumnName),
            Some(name) => Ok(Self::Column(name.to_owned())),
            None => Ok(Self::Field(text.parse()?)),
        }
    }
}

impl fmt::Display for QueryPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(path) => path.fmt(f),
            Self::Column(name) => f.pad(&[COLUMN, name].concat()),
        }
    }
}

impl QueryPath {
    pub fn reading(&self) -> Reading {
        match self {
            Self::Field(path) => Reading::of(path.keys()),
            Self::Column(name) => Reading::of([name.as_str()]),
        }
    }

    /// The value by which `text` is ordered among equal counts.
    pub(super) fn value(&self, text: &str) -> Option<Value> {
        Scalar::parse(text, self.reading()).value
    }

    /// Whether an object that lacks this path means 0 by that.
    pub(super) fn omits_zero(&self) -> bool {
        let Self::Field(path) = self else {
            return false;
        };
        match Vec::from_iter(path.keys())[..] {
            ["status", key] => key.ends_with("Replicas") || COUNTS.contains(&key),
            _ => false,
        }
    }

    pub(super) fn is_plural(&self) -> bool {
        matches!(self, Self::Field(path) if path.is_plural())
    }
}
