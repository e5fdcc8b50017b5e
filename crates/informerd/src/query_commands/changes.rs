//! `informerd changes`.

mod diff;
mod notes;
mod printer;
mod selection;
mod watch;

pub(crate) use self::diff::Diff;
pub(super) use self::notes::report_reach;

use self::{
    printer::Layout,
    selection::{Output, Selection},
};
use super::{report::report, url::Url};
use crate::{instance::Client, when::When};
use anyhow::Result;
use clap::{Args, builder::NonEmptyStringValueParser};
use http::Method;
use informerd_server::answer::{CHANGES_PATH, ChangeItem, Merged};
use std::{cmp::Reverse, process::ExitCode};

const EXAMPLES: &str = "\
WHEN is a duration ago such as 20m, or a time such as 14:05 or 2026-03-01T12:00:00Z.

Examples:
  informerd changes -A --since 12h
  informerd changes deploy/checkout --since 03:00 --until 03:30
  informerd changes -A --watch -o json >> changes.jsonl";

#[derive(Args)]
#[command(after_help = EXAMPLES, mut_arg("at", |it| it.hide(true)))]
pub(crate) struct Changes {
    /// Only the changes after this [default: all that are known, or with --watch now]
    #[arg(long, value_name = "WHEN")]
    since: Option<When>,

    /// Only the changes up to this [default: now]
    #[arg(long, value_name = "WHEN")]
    until: Option<When>,

    /// Only the changes of this field manager, such as helm or kubectl-edit
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    manager: Option<String>,

    /// Go on to print each change, with -o json as one line
    #[arg(short, long, conflicts_with_all = ["limit", "at"])]
    watch: bool,

    #[command(flatten)]
    pub(super) selection: Selection,
}

impl Changes {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        if self.watch {
            return watch::run(&self).await;
        }
        let selection = &self.selection;
        let answers = selection.scope.ask(async |client| {
            let url = self
                .url(&client)?
                .with("since", self.since.map(When::to_parameter))
                .with("until", self.until.map(When::to_parameter))
                .with("limit", [selection.limit()]);
            Ok([client.page(Method::GET, url.as_str()).await?])
        });
        let mut changes: Merged<ChangeItem> = answers.await?.merge();
        changes.items.sort_by_key(|it| Reverse(it.value.time));
        changes.truncate(selection.limit().into());
        // The latest change comes last, as in a log.
        printer::print_answer(selection, Layout::Log, &changes, changes.items.iter().rev())?;
        if selection.output != Output::Json {
            notes::remark_on_table(&changes, "TIME");
        }
        let since = self.since.map(|it| it.time);
        let covered = changes.covered.iter().map(|it| it.with(&it.value));
        let falls_short = !report_reach(covered, since) || selection.falls_short(&changes);
        Ok(report(
            &changes,
            "there are earlier changes; narrow the question, or raise --limit",
            falls_short,
        ))
    }

    /// The question without its times.
    fn url(&self, client: &Client) -> Result<Url> {
        let url = self.selection.url(CHANGES_PATH, client)?;
        Ok(url.with("manager", &self.manager))
    }
}
