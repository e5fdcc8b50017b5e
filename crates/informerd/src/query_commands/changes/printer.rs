//! A row for each change, with its fields on lines of their own below it.

use super::selection::{Output, Selection};
use crate::terminal::{Table, json, print, remark};
use anyhow::Result;
use informerd_server::answer::{ChangeItem, ChangeType, Detail, InCluster, Merged};
use std::mem;

/// How many fields of a change a table has, unless it is wide.
const MAX_FIELDS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Log,
    /// The later rows are not known when the header is printed.
    Watch,
    /// A net difference has no time and no author.
    Diff,
}

pub(super) struct Printer<'a> {
    selection: &'a Selection,
    layout: Layout,
    table: Table,
}

pub(super) fn print_answer<'a>(
    selection: &Selection,
    layout: Layout,
    answer: &Merged<ChangeItem>,
    rows: impl Iterator<Item = &'a InCluster<ChangeItem>>,
) -> Result<()> {
    match selection.output {
        Output::Json => print(json(answer)?)?,
        // An answer that has looked at no type ends in an error, which says what to do.
        _ if answer.covered.is_empty() => {}
        _ if answer.found_nothing() => remark(selection.scope.found_no("changes")),
        _ => {
            let has_users = answer.items.iter().any(|it| it.value.user.is_some());
            let mut printer = Printer::new(selection, layout, has_users);
            rows.for_each(|it| printer.push(it));
            print(printer.take_text())?;
        }
    }
    Ok(())
}

impl<'a> Printer<'a> {
    pub(super) fn new(selection: &'a Selection, layout: Layout, has_users: bool) -> Self {
        let names = ["TIME", "EVENT", "KIND", "NAME", "MANAGER", "USER"];
        let names = match layout {
            Layout::Diff => &names[1..4],
            _ if has_users => &names,
            _ => &names[..5],
        };
        Self {
            table: Table::with_header(selection.scope.header(names)),
            selection,
            layout,
        }
    }

    pub(super) fn push(&mut self, item: &InCluster<ChangeItem>) {
        let (change, scope) = (&item.value, &self.selection.scope);
        let event = match change.change {
            ChangeType::Added => "ADDED",
            ChangeType::Modified => "MODIFIED",
            ChangeType::Deleted => "DELETED",
        };
        let mut what = [event, &change.object.kind, &change.object.name].map(str::to_owned);
        if self.layout == Layout::Watch {
            // The first row makes room for most later ones.
            for (cell, width) in what.iter_mut().zip([8, 12, 24]) {
                *cell = format!("{cell:width$}");
            }
        }
        let mut cells = scope.cells(item.cluster.as_deref(), &change.object.namespace);
        if self.layout == Layout::Diff {
            cells.extend(what);
        } else {
            let before = if change.delayed { "before " } else { "" };
            cells.push(format!("{before}{:.0}", change.time));
            cells.extend(what);
            cells.push(change.manager.clone().unwrap_or("<unknown>".into()));
            cells.extend(change.user.clone());
        }
        self.table.push(cells);
        for line in self.fields(change) {
            self.table.push_line(&format!("    {line}"));
        }
    }

    pub(super) fn take_text(&mut self) -> String {
        self.table.take_text()
    }

    fn fields(&self, change: &ChangeItem) -> Vec<String> {
        let (detail, most) = match self.selection.output {
            Output::Wide => (Detail::Full, usize::MAX),
            _ => (Detail::Brief, MAX_FIELDS),
        };
        let (status, mut fields): (Vec<_>, Vec<_>) = change
            .diff
            .iter()
            .partition(|it| self.selection.folds() && it.path.starts_with("status."));
        // A change of nothing but status is listed because a person has made it.
        let folded = if fields.is_empty() {
            mem::replace(&mut fields, status)
        } else {
            status
        };
        let mut lines = Vec::from_iter(fields.iter().take(most).flat_map(|it| it.lines(detail)));
        if !folded.is_empty() {
            lines.push("... and its status; --all shows that".into());
        }
        if fields.len() > most {
            lines.push("... and more fields; -o wide shows them".into());
        } else if change.truncated {
            lines.push("... and more fields".into());
        }
        lines
    }
}
