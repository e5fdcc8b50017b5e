//! `informerd changes`.

use super::{
    report::{DEFAULT_LIMIT, remark_by_cause, report},
    scope::Scope,
    url::Url,
};
use crate::{
    terminal::{Table, json, print, remark},
    when::When,
};
use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use http::Method;
use informerd_server::answer::{CHANGES_PATH, ChangeItem, ChangeType, FieldChange, Merged};
use serde_json::value::RawValue;
use std::{cmp::Reverse, process::ExitCode};

/// How many characters of a value a table has, unless it is wide.
const MAX_VALUE: usize = 60;

#[derive(Args)]
pub(crate) struct Changes {
    /// A duration such as 10m, or a time such as 2026-01-01T12:00:00Z [default: all that is known]
    #[arg(long, value_name = "WHEN")]
    since: Option<When>,

    /// The types to look in [default: those that are cached]
    #[arg(long, value_name = "TYPE,...")]
    types: Vec<String>,

    /// Only the objects of this name
    #[arg(long)]
    name: Option<String>,

    /// Print only this many of the latest changes, of all clusters together [default: 500]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    limit: Option<u16>,

    /// How to print the changes. A table cuts long values short, unless it is wide
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,

    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Output {
    Table,
    Wide,
    Json,
}

impl Changes {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let answers = self.scope.ask(async |client| {
            let url = Url::new(CHANGES_PATH)
                .with("since", self.since.map(When::to_parameter))
                .with("namespace", self.scope.namespace(&client))
                .with_list("types", &self.types)
                .with("name", &self.name)
                .with("limit", [limit]);
            Ok([client.page(Method::GET, url.as_str()).await?])
        });
        let mut changes: Merged<ChangeItem> = answers.await?.merge();
        changes.items.sort_by_key(|it| Reverse(it.value.time));
        changes.truncate(limit.into());
        match self.output {
            Output::Json => print(json(&changes)?)?,
            // An answer that has looked at no type ends in an error, which says what to do.
            _ if changes.covered.is_empty() => {}
            _ if changes.found_nothing() => remark(self.scope.found_no("changes")),
            _ => print(self.table(&changes))?,
        }
        let falls_short = !self.report_reach(&changes)
            || changes.is_cut_short(self.limit)
            || changes.lacks_objects(!self.types.is_empty());
        Ok(report(
            &changes,
            "there are earlier changes; narrow the question, or raise --limit",
            falls_short,
        ))
    }

    /// The latest change comes last, as in a log. Each changed field has a line.
    fn table(&self, changes: &Merged<ChangeItem>) -> String {
        let header = ["TIME", "EVENT", "KIND", "NAME", "MANAGER", "CHANGE"];
        let mut table = Table::with_header(self.scope.header(&header));
        for item in changes.items.iter().rev() {
            let change = &item.value;
            let event = match change.change {
                ChangeType::Added => "ADDED",
                ChangeType::Modified => "MODIFIED",
                ChangeType::Deleted => "DELETED",
            };
            let before = if change.delayed { "before " } else { "" };
            let mut cells = self
                .scope
                .cells(item.cluster.as_deref(), &change.object.namespace);
            cells.extend([
                format!("{before}{:.0}", change.time),
                event.into(),
                change.object.kind.clone(),
                change.object.name.clone(),
                change.manager.clone().unwrap_or("<unknown>".into()),
            ]);
            let mut fields = Vec::from_iter(change.diff.iter().map(|it| self.describe(it)));
            fields.extend(change.truncated.then(|| "and more fields".into()));
            if fields.is_empty() {
                table.push(&cells);
            }
            for field in fields {
                table.push(cells.iter().chain([&field]));
            }
        }
        table.take_text()
    }

    fn describe(&self, FieldChange { path, old, new }: &FieldChange) -> String {
        let text = |value: &Option<Box<RawValue>>| {
            let value = match value.as_deref().map_or("<none>", RawValue::get) {
                FieldChange::HIDDEN => "<hidden>",
                value => value,
            };
            match self.output == Output::Table && value.chars().count() > MAX_VALUE {
                true => format!("{value:.MAX_VALUE$}..."),
                false => value.to_owned(),
            }
        };
        format!("{path}: {} -> {}", text(old), text(new))
    }

    /// Names the types whose history begins later than the question does. Returns whether all reach
    /// back to `--since`.
    fn report_reach(&self, changes: &Merged<ChangeItem>) -> bool {
        let asked = self.since.as_ref().map(|it| it.time);
        let short = changes.covered.iter().filter_map(|covered| {
            let since = covered.value.since.filter(|&since| Some(since) > asked)?;
            let cause = format!("changes are known only since {since:.0}");
            Some(covered.with((cause, covered.value.resource.clone())))
        });
        remark_by_cause(asked.map_or("note", |_| "warning"), short.clone());
        asked.is_none() || short.count() == 0
    }
}
