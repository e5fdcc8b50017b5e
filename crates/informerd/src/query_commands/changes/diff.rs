//! `informerd diff`.

use super::{
    notes,
    printer::{self, Layout},
    selection::{Output, Selection},
};
use crate::{query_commands::report::report, when::When};
use anyhow::Result;
use clap::Args;
use http::Method;
use informerd_server::answer::{ChangeItem, DIFF_PATH, Merged};
use std::process::ExitCode;

const EXAMPLES: &str = "\
WHEN is a duration ago such as 20m, or a time such as 14:05 or 2026-03-01T12:00:00Z.

Examples:
  informerd diff -A --since 1d
  informerd diff deploy/checkout --since 03:00 --until 03:30";

#[derive(Args)]
#[command(after_help = EXAMPLES, mut_arg("at", |it| it.hide(true)))]
pub(crate) struct Diff {
    /// The earlier moment
    #[arg(long, value_name = "WHEN")]
    since: When,

    /// The later moment [default: now]
    #[arg(long, value_name = "WHEN")]
    until: Option<When>,

    #[command(flatten)]
    selection: Selection,
}

impl Diff {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let selection = &self.selection;
        let answers = selection.scope.ask(async |client| {
            let url = selection
                .url(DIFF_PATH, &client)?
                .with("since", [self.since.to_parameter()])
                .with("until", self.until.map(When::to_parameter))
                .with("limit", [selection.limit()]);
            Ok([client.page(Method::GET, url.as_str()).await?])
        });
        let mut diff: Merged<ChangeItem> = answers.await?.merge();
        diff.truncate(selection.limit().into());
        printer::print_answer(selection, Layout::Diff, &diff, diff.items.iter())?;
        if selection.output != Output::Json {
            notes::remark_on_table(&diff, "SINCE");
        }
        Ok(report(
            &diff,
            "more objects differ; narrow the question, or raise --limit",
            selection.falls_short(&diff),
        ))
    }
}
