//! Applies the configuration file again, when it changes and on SIGHUP.

use super::{
    clusters::Clusters,
    config_file::{ConfigFile, Contents},
    read_only::KnownContexts,
};
use crate::{
    config::{Config, Reloaded},
    logging::Log,
    terminal::plain,
    wiring::{cache_config, server_limits},
};
use anyhow::{Error, Result};
use informerd_server::Tunables;
use std::sync::Arc;
use tokio::{signal::unix::Signal, sync::watch, task::spawn_blocking};

/// The parts of an instance that have settings which can change.
pub(super) struct Reloader<'a> {
    pub(super) configs: watch::Sender<Arc<Config>>,
    pub(super) clusters: Arc<Clusters>,
    pub(super) known: KnownContexts,
    pub(super) tunables: Tunables,
    pub(super) log: &'a Log,
}

impl Reloader<'_> {
    pub(super) async fn run(self, mut hangups: Signal) -> ! {
        let config = self.configs.borrow().clone();
        let file = config.file();
        let Some(mut file) = file.and_then(|path| ConfigFile::follow(path, config.file_text()))
        else {
            loop {
                hangups.recv().await;
                tracing::warn!("ignoring SIGHUP, since there is no --config file to read again");
            }
        };
        loop {
            let contents = tokio::select! {
                _ = hangups.recv() => file.read().await,
                contents = file.changed() => contents,
            };
            let name = file.path().display();
            let problem = match self.reload(contents).await {
                Ok(keys) if keys.is_empty() => None,
                Ok(keys) => Some(format!("it takes a restart to apply {}", keys.join(", "))),
                Err(error) => Some(format!(
                    "can't be used, so the old settings stay: {}",
                    summary(&error)
                )),
            };
            let note = problem.map(|problem| format!("{name} has changed, but {problem}"));
            if let Some(note) = &note {
                tracing::warn!("{note}");
            }
            self.tunables.set_notes(Vec::from_iter(note));
        }
    }

    /// Returns the keys that need a restart. Changes nothing if it fails.
    async fn reload(&self, contents: Contents) -> Result<Vec<String>> {
        let (config, text) = (self.configs.borrow().clone(), contents.map_err(Error::msg)?);
        // This may have to resolve a listener's host.
        let reloaded = spawn_blocking(move || config.reload(text)).await??;
        self.known.set_read_only(&reloaded.config, &self.tunables)?;
        let need_restart = reloaded.need_restart.clone();
        self.apply(reloaded).await;
        Ok(need_restart)
    }

    async fn apply(&self, reloaded: Reloaded) {
        let config = Arc::new(reloaded.config);
        let old = self.configs.send_replace(config.clone());
        if !reloaded.changed.is_empty() {
            self.log.set_level(config.log_level);
            self.tunables.set_limits(server_limits(&config));
            self.clusters.reconfigure(&old, &config).await;
        }
        tracing::info!(
            changed = reloaded.changed.join(","),
            "reloaded the configuration"
        );
        let overridden = reloaded.overridden.iter().map(String::as_str);
        for warning in overridden.chain(cache_config(&config).warning()) {
            tracing::warn!("{warning}");
        }
    }
}

/// The parser's further lines quote the file.
fn summary(error: &Error) -> String {
    let message = format!("{error:#}");
    let first = message.lines().next().unwrap_or_default();
    plain(first.trim_start_matches("error: "))
}
