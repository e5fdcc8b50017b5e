//! The queries that `informerd mcp` runs for an assistant.

use super::{Changes, Get, Inspect, Problems, Search, logs::Logs};
use crate::instance::Instance;
use anyhow::{Result, anyhow};
use clap::Parser;
use futures_util::{FutureExt, future::LocalBoxFuture};
use itertools::Itertools;
use std::process::ExitCode;

#[derive(Parser)]
#[command(no_binary_name = true)]
pub(crate) enum Query {
    Problems(Problems),
    Inspect(Inspect),
    Changes(Changes),
    Get(Get),
    Search(Search),
    Logs(Logs),
}

impl Query {
    pub(crate) fn from_words(words: &[impl AsRef<str>]) -> Result<Self> {
        Self::try_parse_from(words.iter().map(AsRef::as_ref)).map_err(|error| {
            // After an empty line comes the usage, which is that of a command line.
            let message = error.to_string();
            let cause = message
                .lines()
                .take_while(|it| !it.is_empty())
                .map(str::trim)
                .join(" ");
            anyhow!("{}", cause.trim_start_matches("error: "))
        })
    }

    /// Asks `instance`, whatever the words have said of one. Unboxed, the future would overflow a
    /// stack on its way through the protocol's layers.
    pub(crate) fn run(mut self, instance: Instance) -> LocalBoxFuture<'static, Result<ExitCode>> {
        let scope = match &mut self {
            Self::Problems(it) => &mut it.scope,
            Self::Inspect(it) => &mut it.scope,
            Self::Changes(it) => &mut it.selection.scope,
            Self::Get(it) => &mut it.scope,
            Self::Search(it) => &mut it.scope,
            Self::Logs(it) => &mut it.scope,
        };
        (scope.instance, scope.is_for_assistant) = (instance, true);
        match self {
            Self::Problems(it) => it.run().boxed_local(),
            Self::Inspect(it) => it.run().boxed_local(),
            Self::Changes(it) => it.run().boxed_local(),
            Self::Get(it) => it.run().boxed_local(),
            Self::Search(it) => it.run().boxed_local(),
            Self::Logs(it) => it.run().boxed_local(),
        }
    }
}
