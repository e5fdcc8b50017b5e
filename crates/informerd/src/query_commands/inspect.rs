//! `informerd inspect`.

mod screen;

use super::{changes::report_reach, named::Named, report::report, scope::Scope, url::Url};
use crate::{
    terminal::{Format, json, print},
    when::When,
};
use anyhow::{Context, Result};
use clap::Args;
use informerd_server::answer::Merged;
use informerd_triage::answer::{INSPECT_PATH, Inspection};
use itertools::Itertools;
use std::process::ExitCode;

#[derive(Args)]
pub(crate) struct Inspect {
    /// The object's type as kubectl takes it, or TYPE/NAME
    #[arg(value_name = "TYPE")]
    resource: String,

    /// The object's name
    name: Option<String>,

    /// Only the changes after this: a duration ago such as 20m, or a time [default: all that are known]
    #[arg(long, value_name = "WHEN")]
    since: Option<When>,

    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    pub(super) scope: Scope,
}

impl Inspect {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let named = Named::parse(&self.resource, self.name.as_deref())?;
        let named = named.context("name the object, as TYPE NAME or TYPE/NAME")?;
        let route = || Url::new(INSPECT_PATH).with("since", self.since.map(When::to_parameter));
        let answers = self
            .scope
            .ask_dated(async |client| named.ask(client, &self.scope, route).await);
        let (answers, now) = answers.await?;
        let found: Merged<Inspection> = answers.merge();
        match self.output {
            Format::Json => print(json(&found)?)?,
            Format::Table => print(found.items.iter().map(|it| screen::of(it, now)).join("\n"))?,
        }
        for item in &found.items {
            let covered = item.value.changes_covered.iter().map(|it| item.with(it));
            report_reach(covered, self.since.map(|it| it.time));
        }
        // The object itself has been read, and the types around it are only warned of.
        let code = report(&found, "the answer is too large", found.truncated);
        if found.found_nothing() {
            return Ok(named.not_found(&self.scope));
        }
        Ok(code)
    }
}
