//! `informerd status`.

use crate::{runtime, terminal::plain};
use anyhow::{Context, Result, anyhow};
use clap::Args;
use http::{Request, Uri};
use informerd_server::{STATUS_PATH, Table};
use informerd_upstream::{Error, Source, Upstream};
use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};
use tabwriter::TabWriter;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Status {
    /// The instance
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8001")]
    server: Uri,

    /// In place of that, a kubeconfig that leads to it, with its certificate and your credentials
    #[arg(long, value_name = "FILE", conflicts_with = "server")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,
}

impl Status {
    pub(crate) fn run(self) -> Result<()> {
        let status = runtime::block_on(self.fetch())?;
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
        let Self {
            server,
            kubeconfig,
            context,
        } = self;
        let instance = match kubeconfig {
            Some(_) => {
                Upstream::new(
                    &Source {
                        kubeconfig,
                        context,
                    },
                    TIMEOUT,
                )
                .await?
            }
            None => Upstream::from_config(kube::Config::new(server), TIMEOUT).await?,
        };
        let url = instance.url();
        let answer = async {
            let request = Request::get(STATUS_PATH).body(Vec::new())?;
            match timeout(TIMEOUT, instance.client().request(request)).await? {
                Err(kube::Error::Api(status)) => Err(anyhow!(
                    "it answered {}: {:.200}",
                    status.code,
                    plain(&status.message)
                )),
                Err(kube::Error::Service(cause)) => Err(match cause.downcast_ref() {
                    Some(Error::Connect(cause)) => anyhow!("{cause}"),
                    _ => anyhow!("{cause}"),
                }),
                answer => Ok(answer?),
            }
        };
        answer
            .await
            .with_context(|| format!("can't get the status of an informerd at {url}"))
    }
}
