use super::{BadQuery, QueryPath};
use crate::{
    json::{Node, UNPACED},
    table::Column,
    value::{Number, Reading, Scalar, Value},
};
use jiff::SignedDuration;
use std::{borrow::Borrow, cmp::Reverse, str::FromStr};

/// The value of `sortBy`.
#[derive(Clone, Debug, PartialEq)]
pub struct SortBy {
    pub path: QueryPath,
    is_falling: bool,
    reading: Reading,
    omits_zero: bool,
}

/// An object's place in a sorted list. The smallest key comes first, whatever the direction.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey(Place);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Rising(Value),
    Falling(Reverse<Value>),
    Last,
}

impl FromStr for SortBy {
    type Err = BadQuery;

    fn from_str(text: &str) -> Result<Self, BadQuery> {
        let path: QueryPath = text.strip_prefix('-').unwrap_or(text).parse()?;
        Ok(Self {
            reading: path.reading(),
            omits_zero: path.omits_zero(),
            path,
            is_falling: text.starts_with('-'),
        })
    }
}

impl SortBy {
    /// Whether the keys come from a Table's cells, and not from objects.
    pub fn is_column(&self) -> bool {
        matches!(self.path, QueryPath::Column(_))
    }

    /// The key of an object that has these values at the path.
    pub fn key(&self, scalars: impl IntoIterator<Item: Borrow<Scalar>>) -> SortKey {
        let place = |value| self.place(value);
        let values = scalars
            .into_iter()
            .filter_map(|it| it.borrow().value.clone());
        let zero = || self.omits_zero.then(Scalar::zero)?.value.map(place);
        SortKey(values.map(place).min().or_else(zero).unwrap_or(Place::Last))
    }

    /// The key of an object whose cell tells this age.
    pub fn key_of_age(&self, age: SignedDuration) -> SortKey {
        SortKey(self.place(Value::Number(Number::of_duration(age))))
    }

    fn place(&self, value: Value) -> Place {
        match self.is_falling {
            true => Place::Falling(Reverse(value)),
            false => Place::Rising(value),
        }
    }

    /// The key of an object in JSON, which has no cells.
    pub fn key_of_object(&self, json: &str) -> SortKey {
        match &self.path {
            QueryPath::Field(path) => self.key(path.scalars_in(json, self.reading, UNPACED).iter()),
            QueryPath::Column(_) => self.key(None::<Scalar>),
        }
    }

    /// Takes the JSON of a Table's `columnDefinitions`, and that of one of its rows.
    pub fn key_of_row(&self, columns: &str, row: &str) -> SortKey {
        let row = Node::new(row);
        match &self.path {
            QueryPath::Field(_) => self.key_of_object(row.get("object").map_or("", Node::raw)),
            QueryPath::Column(name) => {
                self.key(Column::find(&Node::new(columns), name).and_then(|it| it.cell(&row)))
            }
        }
    }
}

impl SortKey {
    pub fn heap_size(&self) -> usize {
        match &self.0 {
            Place::Rising(value) | Place::Falling(Reverse(value)) => value.heap_size(),
            Place::Last => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_sorted_by_their_first_value_and_those_without_come_last() {
        let columns = r#"[{"name":"Name"},{"name":"Age"}]"#;
        let rows = [
            r#"{"cells":["a","<unknown>"],"object":{"n":[]}}"#,
            r#"{"cells":["b","2d"],"object":{"n":[1,"1k"]}}"#,
            r#"{"cells":["c","10m"],"object":{"n":20,"status":{"readyReplicas":1}}}"#,
            r#"{"cells":["d","3h5m"],"object":{"n":3}}"#,
        ];
        for (sort_by, expected) in [
            ("column:Age", [2, 3, 1, 0]),
            ("-column:Age", [1, 3, 2, 0]),
            ("n", [1, 3, 2, 0]),
            ("-n", [1, 2, 3, 0]),
            ("status.readyReplicas", [0, 1, 3, 2]),
        ] {
            let (parsed, mut order) = (sort_by.parse::<SortBy>().unwrap(), [0, 1, 2, 3]);
            order.sort_by_key(|&row| parsed.key_of_row(columns, rows[row]));
            assert_eq!(order, expected, "{sort_by}");
        }
    }
}
