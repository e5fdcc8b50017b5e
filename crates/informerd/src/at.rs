//! `informerd at`: one command against a moment of the record.

mod relay;

use crate::{
    child::{self, CACHE_VARIABLE, Child},
    instance::{Client, Instance, QUERY_TIMEOUT, SERVER_VARIABLE, report_unanswered},
    kubeconfig::{NAME, PLACEHOLDER_TOKEN},
    terminal::remark,
    when::When,
};
use anyhow::Result;
use clap::Args;
use informerd_wire::Encoding;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::{ffi::OsString, fs::File, io::Write, os::unix::fs::OpenOptionsExt, process::ExitCode};

const EXAMPLES: &str = "\
The command gets KUBECONFIG, KUBECACHEDIR and INFORMERD_SERVER. Its kubeconfig has one context, or those of --contexts.

Examples:
  informerd at 20m -- k9s
  informerd at 03:10 -- kubectl describe deploy/checkout";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct At {
    /// A duration ago such as 20m, or a time such as 14:05 or 2026-03-01T12:00:00Z
    when: When,

    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    instance: Instance,
}

impl At {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let time = self.when.moment();
        let answers = self
            .instance
            .ask(QUERY_TIMEOUT, async |it| check(it.at(time)?).await);
        let answers = answers.await?;
        if !answers.unanswered.is_empty() {
            return Ok(report_unanswered(&answers.unanswered));
        }
        let all = Vec::from_iter(answers.answered.into_iter().map(|it| it.value));
        let chosen = self.instance.kubectls_context();
        let current = all.iter().position(|it| it.context == chosen).unwrap_or(0);
        let (context, urls) = (context_of(&all[current]), relay::start(&all, time).await?);

        let dir = tempfile::tempdir()?;
        let file = dir.path().join("kubeconfig");
        let mut private = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&file)?;
        private.write_all(
            kubeconfig(&all, &urls, context, time)
                .to_string()
                .as_bytes(),
        )?;
        let mut command = child::command(&self.command);
        command
            .env("KUBECONFIG", file)
            .env(CACHE_VARIABLE, dir.path().join("cache"))
            .env(SERVER_VARIABLE, &urls[current])
            // With these, a client in a pod would find the present by itself.
            .env_remove("KUBERNETES_SERVICE_HOST")
            .env_remove("KUBERNETES_SERVICE_PORT");
        remark(format_args!(
            "note: this is {context} as of {time}, read-only"
        ));
        match Child::spawn(&mut command)? {
            Ok(child) => Ok(child.wait().await?),
            Err(code) => Ok(code),
        }
    }
}

/// A client such as k9s would hide why a moment can't be read.
async fn check(client: Client) -> Result<Client> {
    let json = Encoding::Json.media_type();
    client.list::<IgnoredAny>("/api", json, false).await?;
    Ok(client)
}

fn context_of(client: &Client) -> &str {
    client.context.as_deref().unwrap_or(NAME)
}

fn kubeconfig(all: &[Client], urls: &[String], current: &str, time: Timestamp) -> Value {
    // k9s has the user's name in its header, and unlike the other names makes no folder of it.
    let user = |it: &Client| format!("{time} {}", context_of(it));
    let each = |entry: &dyn Fn((&Client, &String)) -> Value| {
        Vec::from_iter(all.iter().zip(urls).map(entry))
    };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current,
        // Node's client refuses plain HTTP unless it is told to skip the check.
        "clusters": each(&|(it, url)| json!({
            "name": context_of(it),
            "cluster": {"server": url, "insecure-skip-tls-verify": true},
        })),
        "users": each(&|(it, _)| json!({"name": user(it), "user": {"token": PLACEHOLDER_TOKEN}})),
        "contexts": each(&|(it, _)| json!({
            "name": context_of(it),
            "context": {"cluster": context_of(it), "user": user(it), "namespace": it.namespace},
        })),
    })
}
