use super::BadQuery;
use crate::json_path::JsonPath;
use std::str::FromStr;

pub(super) const COLUMN: &str = "column:";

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
