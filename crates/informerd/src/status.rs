//! `informerd status`.

use crate::terminal::plain;
use anyhow::{Context, Result, anyhow};
use clap::Args;
use http::{Request, Uri};
use informerd_server::{STATUS_PATH, Table};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};
use tabwriter::TabWriter;
use tokio::{runtime::Builder, time::timeout};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Status {
    /// The instance [default: that of --kubeconfig, else http://127.0.0.1:8001]
    #[arg(long, value_name = "URL")]
    server: Option<Uri>,

    /// One that leads to the instance, for its certificate and for your credentials
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,
}

impl Status {
    pub(crate) fn run(self) -> Result<()> {
        let status = Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(self.fetch())?;
        let mut out = TabWriter::new(io::stdout());
        for line in [status.headline(), status.hit_rate()]
            .iter()
            .chain(&status.notes)
        {
            writeln!(out, "{}", plain(line))?;
        }
        for Table {
            title,
            columns,
            rows,
        } in status.tables().into_iter().filter(|it| !it.rows.is_empty())
        {
            writeln!(out, "\n{title}\n{}", columns.join("\t").to_uppercase())?;
            for row in rows {
                writeln!(out, "{}", Vec::from_iter(row.iter().map(plain)).join("\t"))?;
            }
        }
        Ok(out.flush()?)
    }

    async fn fetch(self) -> Result<informerd_server::Status> {
        let mut config = match &self.kubeconfig {
            Some(file) => {
                let options = KubeConfigOptions {
                    context: self.context,
                    ..KubeConfigOptions::default()
                };
                let config = async {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await
                };
                // Further lines are an excerpt of the file.
                config.await.map_err(|error| {
                    anyhow!(
                        "can't use {}: {}",
                        file.display(),
                        error.to_string().lines().next().unwrap_or_default()
                    )
                })?
            }
            None => Config::new(Uri::from_static("http://127.0.0.1:8001")),
        };
        config.cluster_url = self.server.unwrap_or(config.cluster_url);
        // As for any client, a proxy can't reach this host's loopback.
        config.proxy_url.take_if(|_| {
            config
                .cluster_url
                .host()
                .is_some_and(|it| ["127.0.0.1", "localhost", "[::1]"].contains(&it))
        });
        let url = config.cluster_url.clone();
        let answer = async {
            let request = Request::get(STATUS_PATH).body(Vec::new())?;
            match timeout(PATIENCE, Client::try_from(config)?.request(request)).await? {
                Err(kube::Error::Api(status)) => Err(anyhow!(
                    "it answered {}: {:.200}",
                    status.code,
                    plain(&status.message)
                )),
                answer => Ok(answer?),
            }
        };
        answer
            .await
            .with_context(|| format!("can't get the status of an informerd at {url}"))
    }
}
