use super::escape::plain;
use std::{iter, mem};

/// kubectl's spacing, from `GetNewTabWriter` in cli-runtime's `pkg/printers/tabwriter.go`.
const MIN_WIDTH: usize = 6;
const PADDING: usize = 3;

/// Lines up cells as kubectl does. It remembers its widths, so that the rows of a watch
/// stay under their headers.
#[derive(Default)]
pub(crate) struct Table {
    /// The header, until the first row is pushed. A table without rows prints nothing.
    header: Option<Vec<String>>,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn with_header(header: Vec<String>) -> Self {
        Self {
            header: Some(header),
            ..Self::default()
        }
    }

    pub(crate) fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        if let Some(header) = self.header.take() {
            self.push_row(header);
        }
        self.push_row(cells);
    }

    /// Adds a line that has no cells, and no part in the widths.
    pub(crate) fn push_line(&mut self, line: &str) {
        self.rows.push(vec![plain(line)]);
    }

    fn push_row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let row = Vec::from_iter(cells.into_iter().map(|cell| plain(cell.as_ref())));
        self.widths
            .resize(self.widths.len().max(row.len()), MIN_WIDTH);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = (*width).max(cell.chars().count() + PADDING);
        }
        self.rows.push(row);
    }

    /// The lines of the rows that have been pushed since the last call.
    pub(crate) fn take_text(&mut self) -> String {
        let mut text = String::new();
        for row in mem::take(&mut self.rows) {
            let mut padding = 0;
            for (cell, width) in row.iter().zip(&self.widths) {
                text.extend(iter::repeat_n(' ', padding));
                text.push_str(cell);
                padding = width.saturating_sub(cell.chars().count());
            }
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_rows_keep_the_widths() {
        let mut table = Table::default();
        table.push(["A", "NAME", "AGE"]);
        table.push(["é", "tab\there", "1s"]);
        let expected = "A     NAME        AGE\né     tab\\there   1s\n";
        assert_eq!(table.take_text(), expected);
        table.push(["b", "c", "2s"]);
        assert_eq!(table.take_text(), "b     c           2s\n");
    }
}
