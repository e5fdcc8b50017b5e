//! The end of a container's log, for an assistant. People have `kubectl logs`.

use super::{scope::Scope, url::Url};
use crate::{
    terminal::{plain_lines, print, remark},
    when::When,
};
use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use informerd_wire::path::is_dns_subdomain;
use itertools::Itertools;
use std::process::ExitCode;

/// More than an assistant is given, so that a log which is cut here is also said to be cut.
const MAX_BYTES: usize = 64 << 10;

#[derive(Args)]
pub(crate) struct Logs {
    pod: String,

    #[arg(long)]
    container: Option<String>,

    #[arg(long)]
    previous: bool,

    #[arg(long)]
    timestamps: bool,

    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    tail_lines: u16,

    #[arg(long)]
    since: Option<When>,

    #[command(flatten)]
    pub(super) scope: Scope,
}

impl Logs {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let (pod, most) = (&self.pod, usize::from(self.tail_lines));
        // It becomes a part of the path, and so must lead to no other.
        ensure!(is_dns_subdomain(pod), "{pod:?} can't name a pod");
        ensure!(!self.scope.names_clusters(), "a log is in one context");
        let logs = self.scope.ask(async |client| {
            let namespace = self.scope.namespace(&client);
            let namespace = namespace.context("name the pod's namespace")?;
            let url = Url::new(&format!("/api/v1/namespaces/{namespace}/pods/{pod}/log"))
                .with("container", &self.container)
                .with("previous", self.previous.then_some(true))
                .with("timestamps", self.timestamps.then_some(true))
                .with("sinceTime", self.since.map(|it| format!("{:.0}", it.time)))
                // One more shows whether there are more.
                .with("tailLines", [most + 1]);
            client.tail(url.as_str(), MAX_BYTES).await
        });
        for log in logs.await?.answered {
            let log = String::from_utf8_lossy(&log.value);
            let count = log.lines().count();
            let lines = log.lines().skip(count.saturating_sub(most));
            print(plain_lines(&lines.map(|it| format!("{it}\n")).join("")))?;
            if count == 0 {
                remark("The log has no such lines.");
            } else if count > most {
                remark("note: there are earlier lines; raise tailLines");
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
