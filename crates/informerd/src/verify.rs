//! `informerd verify`.

use crate::{
    instance::{Answers, Instance, report_unanswered},
    runtime,
    terminal::{Format, Table, print, remark},
};
use anyhow::{Context, Result};
use clap::Args;
use http::Method;
use informerd_server::{VERIFY_PATH, Verified, VerifyResult};
use std::{process::ExitCode, time::Duration};

const TIMEOUT: Duration = Duration::from_secs(3600);

/// The exit codes, which are those of `diff`.
const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(Args)]
#[command(
    after_help = "The exit code is 1 if a cache differs, else 2 if a cache could not be compared, else 0."
)]
pub(crate) struct Verify {
    /// How to print the results
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    instance: Instance,
}

impl Verify {
    pub(crate) fn run(self) -> ExitCode {
        self.verify().unwrap_or_else(|error| {
            remark(format_args!("error: {error:#}"));
            TROUBLE.into()
        })
    }

    fn verify(self) -> Result<ExitCode> {
        let instance = self.instance.itself();
        let verified = instance.ask(TIMEOUT, async |client| {
            client.page(Method::POST, VERIFY_PATH).await
        });
        let verified = runtime::block_on(verified).context("can't verify the caches")?;
        match self.output {
            Format::Json => print(verified.to_json()?)?,
            Format::Table => print(table(&verified))?,
        }
        report_unanswered(&verified.unanswered);
        Ok(exit_code(&verified))
    }
}

fn table(verified: &Answers<Verified>) -> String {
    let mut table = Table::default();
    for answer in &verified.answered {
        let cluster = answer.cluster.as_deref();
        if answer.value.caches.is_empty() {
            table.push(
                cluster
                    .into_iter()
                    .chain(["The instance has no cache to compare."]),
            );
        }
        for cache in &answer.value.caches {
            let result = match &cache.result {
                VerifyResult::Same => "same as upstream".into(),
                VerifyResult::Different {
                    missing,
                    outdated,
                    extra,
                } => format!("DIFFERENT: {missing} missing, {outdated} outdated, {extra} extra"),
                VerifyResult::Failed { message } => format!("not compared: {message}"),
            };
            table.push(cluster.into_iter().chain([&*cache.name, &*result]));
        }
    }
    table.take_text()
}

fn exit_code(verified: &Answers<Verified>) -> ExitCode {
    let caches = verified.answered.iter().flat_map(|it| &it.value.caches);
    let any = |test: fn(&VerifyResult) -> bool| caches.clone().any(|it| test(&it.result));
    if any(|it| matches!(it, VerifyResult::Different { .. })) {
        DIFFERENT.into()
    } else if any(|it| matches!(it, VerifyResult::Failed { .. })) || !verified.unanswered.is_empty()
    {
        TROUBLE.into()
    } else {
        ExitCode::SUCCESS
    }
}
