//! Tables. Columns and cells are upstream's own; only the cells that tell an age are rewritten.

mod age;
mod clock;
mod column;
mod learner;

pub use self::{age::age, clock::AgeColumns, column::Column};
pub use jiff::Timestamp;

use crate::{
    Malformed, TypeOrigin,
    json::{Node, put},
    list::{ListEnvelope, ListMeta, write_type_header},
    partial::API_VERSION,
    value::Scalar,
};
use std::io::Write;

/// An `Accept` header that asks for a Table, and takes plain objects if the server has none.
pub const ACCEPT: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";

/// The columns and framing that all Tables of one type share.
#[derive(Debug)]
pub struct Layout {
    columns: String,
    column_names: Vec<String>,
    /// The `rows` of an empty Table, which is `[]` or `null` depending on the kind.
    no_rows: String,
    clocks: AgeColumns,
}

/// A row up to its `object`, with the ages cut out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    text: Box<str>,
    /// The offset of each age in the text, and the time that it counts from.
    ages: Box<[(usize, Timestamp)]>,
    /// Rows are sorted by this, and then by key.
    pub rank: i64,
}

pub fn is_table(document: &Node<'_>) -> bool {
    document.text("kind").is_some_and(|kind| kind == "Table")
        && document
            .text("apiVersion")
            .is_some_and(|it| it == API_VERSION)
}

/// The cell that tells the time from `since` to `now`.
pub fn age_cell(since: Timestamp, now: Timestamp) -> Scalar {
    let age = now.duration_since(since);
    let mut text = age::Age(age).to_string();
    if text.starts_with('\\') {
        let json = format!("\"{text}\"");
        text = Node::new(&json).string().unwrap_or_default().into();
    }
    Scalar::age(text, age)
}

/// The JSON around a Table's array of rows. `columns` is the JSON of `columnDefinitions`.
pub(crate) fn envelope(meta: &ListMeta, columns: &str) -> ListEnvelope {
    let mut head = Vec::new();
    write_type_header(&mut head, API_VERSION, "Table");
    meta.write_json(TypeOrigin::BuiltIn, &mut head);
    put(
        &mut head,
        &[r#","columnDefinitions":"#, columns, r#","rows":"#],
    );
    let tail = b"}\n".to_vec();
    ListEnvelope { head, tail }
}

impl Layout {
    /// Takes the JSON of `columnDefinitions` and of `rows` in a Table that has no rows.
    pub fn new(
        columns: &str,
        no_rows: &str,
        clocks: impl FnOnce(&[String]) -> Option<AgeColumns>,
    ) -> Option<Self> {
        let columns = Node::new(columns);
        let names = columns
            .items()
            .map(|column| Some(column.text("name")?.into_owned()));
        let column_names = names.collect::<Option<Vec<_>>>()?;
        Some(Self {
            columns: columns.raw().to_owned(),
            no_rows: no_rows.to_owned(),
            clocks: clocks(&column_names)?,
            column_names,
        })
    }

    pub fn column_names(&self) -> &[String] {
        &self.column_names
    }

    /// The column called `name`, in any letter case.
    pub fn column(&self, name: &str) -> Option<Column> {
        Column::find(&Node::new(&self.columns), name)
    }

    /// Whether the values in `column` change as time passes.
    pub fn is_age(&self, column: &Column) -> bool {
        self.clocks.is_age(column.index)
    }

    /// Whether the kind is unknown, so that its ages are learned from its rows.
    pub fn is_learned(&self) -> bool {
        self.clocks.learners().next().is_some()
    }

    /// Whether all rows so far are known to be right. Each new row may change this.
    pub fn is_sure(&self) -> bool {
        self.clocks.learners().all(|it| it.is_sure())
    }

    /// Notes that upstream's rows are not in the order of their keys.
    pub fn note_other_order(&self) {
        self.clocks.learners().for_each(|it| it.give_up());
    }

    pub fn no_rows(&self) -> &str {
        &self.no_rows
    }

    /// Whether rows have ranks. If not, they are in the order of their keys.
    pub fn is_ranked(&self) -> bool {
        self.clocks.ranked_by.is_some()
    }

    /// Whether `table`, if it has columns at all, has these.
    pub fn describes(&self, table: &Node<'_>) -> bool {
        table
            .get("columnDefinitions")
            .is_none_or(|columns| columns.raw() == self.columns)
    }

    /// The JSON around the array of rows. Only a watch's first Table comes `with_columns`.
    pub fn envelope(&self, meta: &ListMeta, with_columns: bool) -> ListEnvelope {
        envelope(meta, if with_columns { &self.columns } else { "null" })
    }

    /// Keeps upstream's `row`, which is that of `object`.
    pub fn row(&self, row: &Node<'_>, object: &Node<'_>) -> Result<Row, Malformed> {
        let malformed = Malformed("a Table row that can't be read");
        let end = row.span_of(row.get("object").ok_or(malformed)?).start;
        let (mut text, mut ages, mut copied) = (String::new(), Vec::new(), 0);
        for (column, cell) in row.each("cells").enumerate() {
            if let Some((within, since)) = self.clocks.age_in(column, cell.raw(), object) {
                let cell_start = row.span_of(cell).start;
                text += &row.raw()[copied..cell_start + within.start];
                ages.push((text.len(), since));
                copied = cell_start + within.end;
            }
        }
        text += row.raw().get(copied..end).ok_or(malformed)?;
        Ok(Row {
            text: text.as_str().into(),
            ages: ages.as_slice().into(),
            rank: self.clocks.rank(object),
        })
    }

    /// Makes the row of `object` from an earlier one's [`Row::without_ages`].
    pub fn row_again(&self, text: &str, object: &Node<'_>) -> Result<Row, Malformed> {
        self.row(&Node::new(&format!("{text}{{}}}}")), object)
    }
}

impl Row {
    /// The text without its ages, and the offset and origin of each age.
    pub fn parts(&self) -> (&str, &[(usize, Timestamp)]) {
        (&self.text, &self.ages)
    }

    /// Undoes [`Self::parts`]. Returns `None` unless the offsets are in order and within `text`.
    pub fn from_parts(text: &str, ages: Vec<(usize, Timestamp)>, rank: i64) -> Option<Self> {
        let fits =
            ages.is_sorted_by_key(|it| it.0) && ages.iter().all(|it| text.is_char_boundary(it.0));
        fits.then(|| Self {
            text: text.into(),
            ages: ages.into(),
            rank,
        })
    }

    /// Writes the row as of `now`, around the object that `write_object` writes.
    pub fn put(&self, now: Timestamp, out: &mut Vec<u8>, write_object: impl FnOnce(&mut Vec<u8>)) {
        let mut copied = 0;
        for &(at, since) in &self.ages {
            put(out, &[&self.text[copied..at]]);
            write!(out, "{}", age::Age(now.duration_since(since)))
                .expect("a Vec takes every write");
            copied = at;
        }
        put(out, &[&self.text[copied..]]);
        write_object(out);
        out.push(b'}');
    }

    /// The cell in `column` as of `now`. An age has its exact value, of which its text is only the
    /// largest units.
    pub fn cell(&self, column: &Column, now: Timestamp) -> Option<Scalar> {
        let cells = Node::find(&self.text, "cells")?;
        let cell = cells.items().nth(column.index)?;
        match self.age_in(cell) {
            Some(since) => Some(age_cell(since, now)),
            None => column.read_cell(cell),
        }
    }

    /// The time that the cell in `column` counts from, if all of it is an age. Any other
    /// [`Self::cell`] is the same at all times.
    pub fn age_since(&self, column: &Column) -> Option<Timestamp> {
        self.age_in(Node::find(&self.text, "cells")?.items().nth(column.index)?)
    }

    fn age_in<'a>(&'a self, cell: &Node<'a>) -> Option<Timestamp> {
        let within_quotes = Node::new(&self.text).span_of(cell).start + 1;
        let age = self.ages.iter().find(|(at, _)| *at == within_quotes);
        age.map(|(_, since)| *since)
    }

    /// A copy of this row with another string in one cell. Returns `None` if the row has no such
    /// cell, or if that cell tells an age.
    pub fn with_cell(&self, column: usize, value: &str) -> Option<Self> {
        let whole = format!("{}null}}", self.text);
        let whole = Node::new(&whole);
        let old = whole.span_of(whole.each("cells").nth(column)?);
        // Go's encoder escapes these three characters too.
        let new = serde_json::Value::from(value)
            .to_string()
            .replace('<', r"\u003c")
            .replace('>', r"\u003e")
            .replace('&', r"\u0026");
        let moved = |&(at, since): &(usize, Timestamp)| match at {
            _ if old.contains(&at) => None,
            _ if at < old.start => Some((at, since)),
            _ => Some((at - old.len() + new.len(), since)),
        };
        let text = [self.text.get(..old.start)?, &new, self.text.get(old.end..)?];
        Some(Self {
            text: text.concat().into(),
            ages: self.ages.iter().map(moved).collect::<Option<_>>()?,
            rank: self.rank,
        })
    }

    /// Upstream's text up to the object, with nothing in the place of each age.
    pub fn without_ages(&self) -> &str {
        &self.text
    }

    pub fn age_count(&self) -> usize {
        self.ages.len()
    }

    pub fn heap_size(&self) -> usize {
        self.text.len() + size_of_val(&*self.ages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{GroupVersionResource, value::Reading};

    #[test]
    fn ages_are_told_as_of_the_moment_of_writing() {
        let columns = r#"[{"name":"Name"},{"name":"Restarts"},{"name":"Age"}]"#;
        let pods = GroupVersionResource::new("", "v1", "pods");
        let layout = Layout::new(columns, "null", |it| AgeColumns::built_in(&pods, it)).unwrap();
        let row = Node::new(
            r#"{"cells":["5s","2 (1s ago)","5s"],"object":{
                "metadata":{"creationTimestamp":"2026-01-01T00:00:00Z"},
                "status":{"containerStatuses":[
                    {"lastState":{"terminated":{"finishedAt":"2026-01-01T03:00:00Z"}}}]}}}"#,
        );
        let object = row.get("object").unwrap();
        let row = layout.row(&row, object).unwrap();
        assert_eq!(layout.row_again(row.without_ages(), object).unwrap(), row);

        let mut out = Vec::new();
        row.put("2026-01-01T03:05:00Z".parse().unwrap(), &mut out, |out| {
            put(out, &["null"])
        });
        assert_eq!(
            out,
            br#"{"cells":["5s","2 (5m ago)","3h5m"],"object":null}"#
        );

        let cell = |name| {
            let now = "2026-01-01T03:05:07Z".parse().unwrap();
            let Scalar { text, value, .. } = row.cell(&layout.column(name).unwrap(), now).unwrap();
            (text, value)
        };
        let value = |text, reading| Scalar::parse(text, reading).value;
        assert_eq!(cell("Name"), ("5s".into(), value("5s", Reading::Name)));
        assert_eq!(cell("Restarts"), ("2".into(), value("2", Reading::Any)));
        assert_eq!(cell("Age"), ("3h5m".into(), value("3h5m7s", Reading::Any)));

        let mut out = Vec::new();
        let renamed = row.with_cell(0, "<none>").unwrap();
        renamed.put("2026-01-01T03:05:00Z".parse().unwrap(), &mut out, |out| {
            put(out, &["null"])
        });
        assert_eq!(
            out,
            br#"{"cells":["\u003cnone\u003e","2 (5m ago)","3h5m"],"object":null}"#
        );
        assert_eq!([row.with_cell(2, "x"), row.with_cell(3, "x")], [None, None]);
    }
}
