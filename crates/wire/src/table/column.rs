//! The cells of one column, read as a person reads them.

use crate::{
    json::Node,
    value::{Reading, Scalar, fold_case},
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
    /// The column's name, in the Table's own letter case.
    pub name: String,
    pub(super) index: usize,
    reading: Reading,
}

impl Column {
    /// Finds `name` in a Table's `columnDefinitions`. kubectl prints names in capitals, so the
    /// letter case only decides between columns that differ in nothing else.
    pub(crate) fn find(definitions: &Node<'_>, name: &str) -> Option<Self> {
        let columns = definitions.items().enumerate().filter_map(|(index, it)| {
            let name = it.text("name")?.into_owned();
            let is_date = it.text("type").is_some_and(|it| it == "date");
            Some(Self {
                reading: match is_date || DURATIONS.contains(&&*name) {
                    true => Reading::Seconds,
                    false => Reading::of([&*name]),
                },
                name,
                index,
            })
        });
        columns
            .filter(|column| fold_case(&column.name) == fold_case(name))
            .min_by_key(|column| column.name != name)
    }

    /// This column's cell in the JSON of a row.
    pub(crate) fn cell(&self, row: &Node<'_>) -> Option<Scalar> {
        self.read_cell(row.each("cells").nth(self.index)?)
    }

    pub(super) fn read_cell(&self, cell: &Node<'_>) -> Option<Scalar> {
        match cell.raw().starts_with('"') {
            true => Some(self.read(&cell.string()?)),
            false => Scalar::of(cell, self.reading),
        }
    }

    /// Reads the text of a cell, or that of a value to compare the cells with.
    pub(crate) fn read(&self, text: &str) -> Scalar {
        let mut scalar = Scalar::parse(restart_count(text).unwrap_or(text), self.reading);
        if text.starts_with('<') && text.ends_with('>') {
            scalar.value = None;
        }
        scalar
    }
}

/// The count that a cell begins with, such as the `3` of `3 (5m ago)`.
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
            ("Age", "300", Some("5m")),
            ("AGE", "300", Some("300")),
            ("age", "1y2d3h4m5s", Some("31719845s")),
            ("Age", "<unknown>", None),
            ("Renewed", "2d", Some("48h")),
            (
                "Renewed",
                "2026-01-01T00:00:00Z",
                Some("2026-01-01T00:00:00Z"),
            ),
        ] {
            let read = Column::find(&definitions, name).expect(name).read(cell);
            let expected = value.and_then(|it| Scalar::parse(it, Reading::Any).value);
            assert_eq!(read.value, expected, "{name} {cell}");
        }
        assert_eq!(Column::find(&definitions, "Node"), None);
    }
}
