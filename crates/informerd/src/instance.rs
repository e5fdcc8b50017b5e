//! A running instance, as the commands that ask it something reach it.

use crate::terminal::plain;
use anyhow::{Context, Result, anyhow};
use clap::Args;
use http::{Method, Request, Uri};
use informerd_upstream::{Error, Source, Upstream};
use serde::de::DeserializeOwned;
use std::{path::PathBuf, time::Duration};
use tokio::time::timeout;

const MAX_SILENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Instance {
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

/// A request for one of informerd's own pages.
pub(crate) struct Page {
    pub(crate) method: Method,
    pub(crate) path: &'static str,
    pub(crate) timeout: Duration,
    /// What the request is for, as in "can't get the status of an informerd".
    pub(crate) purpose: &'static str,
}

impl Instance {
    pub(crate) async fn fetch<T: DeserializeOwned>(self, page: Page) -> Result<T> {
        let Self {
            server,
            kubeconfig,
            context,
        } = self;
        let instance = match kubeconfig {
            Some(_) => {
                let source = Source {
                    kubeconfig,
                    context,
                };
                Upstream::new(&source, MAX_SILENCE).await?
            }
            None => Upstream::from_config(kube::Config::new(server), MAX_SILENCE).await?,
        };
        let url = instance.url();
        let answer = async {
            let request = Request::builder().method(page.method).uri(page.path);
            let request = request.body(Vec::new())?;
            match timeout(page.timeout, instance.client().request(request)).await? {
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
            .with_context(|| format!("can't {} an informerd at {url}", page.purpose))
    }
}
