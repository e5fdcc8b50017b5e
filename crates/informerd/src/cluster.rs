//! How a command reaches the cluster.

use crate::runtime;
use anyhow::Result;
use clap::Args;
use informerd_cacher::CacheLimits;
use informerd_upstream::{Source, Upstream};
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct Cluster {
    /// The cluster [default: KUBECONFIG, else ~/.kube/config, else the pod's own]
    #[arg(long, global = true, env = "INFORMERD_KUBECONFIG", value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, global = true, env = "INFORMERD_CONTEXT", value_name = "NAME")]
    pub(crate) context: Option<String>,
}

impl Cluster {
    pub(crate) fn source(self) -> Source {
        let Self {
            kubeconfig,
            context,
        } = self;
        Source {
            kubeconfig,
            context,
        }
    }

    pub(crate) fn run<T>(self, command: impl AsyncFnOnce(Upstream) -> Result<T>) -> Result<T> {
        let source = self.source();
        runtime::block_on(async {
            command(Upstream::new(&source, CacheLimits::default().max_staleness).await?).await
        })
    }
}
