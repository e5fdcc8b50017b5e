//! `informerd verify`.

use crate::{
    instance::{Instance, Page},
    runtime,
    terminal::plain,
};
use anyhow::Result;
use clap::Args;
use http::Method;
use informerd_server::{VERIFY_PATH, Verified, VerifyResult};
use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};
use tabwriter::TabWriter;

const PAGE: Page = Page {
    method: Method::POST,
    path: VERIFY_PATH,
    timeout: Duration::from_secs(3600),
    purpose: "verify the caches of",
};

/// The exit codes, which are those of `diff`.
const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(Args)]
#[command(
    after_help = "The exit code is 1 if a cache differs, else 2 if a cache could not be compared, else 0."
)]
pub(crate) struct Verify {
    #[command(flatten)]
    instance: Instance,
}

impl Verify {
    pub(crate) fn run(self) -> ExitCode {
        let verified = runtime::block_on(self.instance.fetch(PAGE));
        verified.and_then(report).unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            TROUBLE.into()
        })
    }
}

fn report(Verified { caches }: Verified) -> Result<ExitCode> {
    let (mut out, mut code) = (TabWriter::new(io::stdout()), 0);
    if caches.is_empty() {
        writeln!(out, "The instance has no cache to compare.")?;
    }
    for cache in caches {
        let result = match cache.result {
            VerifyResult::Same => "same as upstream".into(),
            VerifyResult::Different {
                missing,
                outdated,
                extra,
            } => {
                code = DIFFERENT;
                format!("DIFFERENT: {missing} missing, {outdated} outdated, {extra} extra")
            }
            VerifyResult::Failed { message } => {
                if code != DIFFERENT {
                    code = TROUBLE;
                }
                format!("not compared: {}", plain(message))
            }
        };
        writeln!(out, "{}\t{result}", plain(cache.name))?;
    }
    out.flush()?;
    Ok(code.into())
}
