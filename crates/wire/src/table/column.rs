//! The cells of one column, read as a person reads them.

use super::age;
use crate::{
    json::Node,
    value::{Number, Scalar, Value},
};

/// The built-in columns that tell a span of time. Their type is `string`, where a CRD's is `date`.
const DURATIONS: [&str; 5] = [
    "Age",
    "Duration",
    "First Seen",
    "Last Schedule",
    "Last Seen",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// As the Table spells it.
    pub name: String,
    pub(super) index: usize,
    /// `5m` is five minutes here, and not a quantity.
    has_durations: bool,
}

impl Column {
    /// Finds `name` in a Table's `columnDefinitions`. kubectl prints names in capitals, so the
    /// letter case only decides between columns that differ in nothing else.
    pub(crate) fn find(definitions: &Node<'_>, name: &str) -> Option<Self> {
        let columns = definitions.items().enumerate().filter_map(|(index, it)| {
            let name = it.text("name")?.into_owned();
            let is_date = it.text("type").is_some_and(|it| it == "date");
            Some(Self {
                has_durations: is_date || DURATIONS.contains(&&*name),
                name,
                index,
            })
        });
        columns
            .filter(|column| column.name.to_lowercase() == name.to_lowercase())
            .min_by_key(|column| column.name != name)
    }

    /// This column's cell in the JSON of a row.
    pub(crate) fn cell(&self, row: &Node<'_>) -> Option<Scalar> {
        Some(self.read(&row.each("cells").nth(self.index)?.scalar()?))
    }

    /// Reads the text of a cell, or that of a value to compare the cells with.
    pub(crate) fn read(&self, text: &str) -> Scalar {
        let text = restart_count(text).unwrap_or(text);
        let seconds = || Number::new(age::parse(text)?.into(), 0);
        let value = match self.has_durations.then(seconds).flatten() {
            Some(seconds) => Some(Value::Number(seconds)),
            None if text.starts_with('<') && text.ends_with('>') => None,
            None => Some(Value::parse(text)),
        };
        let text = text.to_owned();
        Scalar { text, value }
    }
}

/// The `3` of `3 (5m ago)`.
fn restart_count(cell: &str) -> Option<&str> {
    let (count, _) = cell.strip_suffix(" ago)")?.split_once(" (")?;
    count.parse::<u64>().is_ok().then_some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_means_what_its_column_makes_of_it() {
        let definitions = Node::new(
            r#"[{"name":"Restarts"},{"name":"CPU"},{"name":"Age"},{"name":"AGE"},
                {"name":"Renewed","type":"date"}]"#,
        );
        for (name, cell, value) in [
            ("RESTARTS", "12 (5m ago)", Some("12")),
            ("cpu", "5m", Some("0.005")),
            ("Age", "5m", Some("300")),
            ("AGE", "5m", Some("0.005")),
            ("age", "1y2d3h4m5s", Some("31719845")),
            ("Age", "<unknown>", None),
            ("Renewed", "2d", Some("172800")),
            (
                "Renewed",
                "2026-01-01T00:00:00Z",
                Some("2026-01-01T00:00:00Z"),
            ),
        ] {
            let read = Column::find(&definitions, name).expect(name).read(cell);
            assert_eq!(read.value, value.map(Value::parse), "{name} {cell}");
        }
        assert_eq!(Column::find(&definitions, "Node"), None);
    }
}
