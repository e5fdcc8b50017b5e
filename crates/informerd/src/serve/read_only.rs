//! Applies `--read-only-contexts` to the contexts that are served.

use crate::{config::Config, contexts::ReadOnly};
use anyhow::Result;
use informerd_server::{ServedContext, Tunables};
use informerd_upstream::KubeContexts;

/// The contexts as they were at the start. One is served under the name that it had then, so a
/// later name would protect nothing.
#[derive(Clone)]
pub(super) struct KnownContexts {
    in_kubeconfig: KubeContexts,
    served: Vec<String>,
}

impl KnownContexts {
    pub(super) fn new(config: &Config, served: &[ServedContext]) -> Result<Self> {
        // The kubeconfig may be a named pipe, where a second read would wait for ever.
        let is_needed = !config.read_only_contexts.is_empty() || config.file().is_some();
        Ok(Self {
            in_kubeconfig: match is_needed {
                true => KubeContexts::read(&config.cluster().source())?,
                false => KubeContexts {
                    all: Vec::new(),
                    current: None,
                },
            },
            served: served.iter().map(|it| it.context.name.clone()).collect(),
        })
    }

    /// Changes nothing if it fails.
    pub(super) fn set_read_only(&self, config: &Config, tunables: &Tunables) -> Result<()> {
        let read_only = ReadOnly::find(&self.in_kubeconfig, &config.read_only_contexts)?;
        for name in &self.served {
            tunables.set_read_only(name, read_only.contains(name));
        }
        Ok(())
    }
}
