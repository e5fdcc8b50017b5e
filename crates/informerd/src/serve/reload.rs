//! Applies the configuration file again when it changes and on SIGHUP, and follows the kubeconfig.

use super::{
    clusters::Clusters,
    config_file::{ConfigFile, Contents, KubeconfigFiles},
    contexts::KnownContexts,
};
use crate::{
    config::{Config, Reloaded},
    kubeconfig::{Endpoint, Kubeconfig},
    logging::Log,
    terminal::plain,
    wiring::{cache_config, server_limits},
};
use anyhow::{Error, Result};
use futures_util::future::OptionFuture;
use informerd_server::Tunables;
use std::{path::Path, sync::Arc};
use tokio::{signal::unix::Signal, sync::watch, task::spawn_blocking};

/// The parts of an instance that have settings which can change.
pub(super) struct Reloader<'a> {
    pub(super) configs: watch::Sender<Arc<Config>>,
    pub(super) clusters: Arc<Clusters>,
    pub(super) known: KnownContexts,
    /// For the written kubeconfig.
    pub(super) endpoint: Endpoint,
    pub(super) tunables: Tunables,
    pub(super) log: &'a Log,
}

impl Reloader<'_> {
    pub(super) async fn run(mut self, mut hangups: Signal) -> ! {
        let config = self.configs.borrow().clone();
        let mut file = config
            .file()
            .and_then(|path| ConfigFile::follow(path, config.file_text()));
        let follow = || KubeconfigFiles::follow(config.cluster().source());
        let mut kubeconfig = config.has_contexts().then(follow);
        let (mut file_note, mut kubeconfig_note) = (None, None);
        // The file's last contents if they were refused, perhaps for a context that is yet to come.
        let mut refused = None;
        loop {
            let contents = tokio::select! {
                _ = hangups.recv() => match &mut file {
                    Some(file) => Some(file.read().await),
                    None => {
                        tracing::warn!("ignoring SIGHUP, since there is no --config file to read again");
                        None
                    }
                },
                Some(contents) = OptionFuture::from(file.as_mut().map(ConfigFile::changed)) => Some(contents),
                Some(contexts) = OptionFuture::from(kubeconfig.as_mut().map(KubeconfigFiles::changed)) => {
                    let adopted = contexts.and_then(|it| self.known.adopt(it.all));
                    kubeconfig_note = warn(adopted.err().map(|error| {
                        format!("the kubeconfig has changed, but can't be used, so its contexts stay: {}", summary(&error))
                    }));
                    refused.take()
                }
            };
            if let Some((contents, file)) = contents.zip(file.as_ref()) {
                let reloaded = self.reload(contents.clone()).await;
                refused = reloaded.is_err().then_some(contents);
                file_note = warn(note(file.path(), reloaded));
            }
            self.publish_contexts();
            let notes = file_note.iter().chain(&kubeconfig_note).cloned();
            self.tunables.set_notes(notes.collect());
        }
    }

    /// Returns the keys that need a restart. Changes nothing if it fails.
    async fn reload(&self, contents: Contents) -> Result<Vec<String>> {
        let (config, text) = (self.configs.borrow().clone(), contents.map_err(Error::msg)?);
        // This may have to resolve a listener's host.
        let reloaded = spawn_blocking(move || config.reload(text)).await??;
        self.known.check(&reloaded.config)?;
        let need_restart = reloaded.need_restart.clone();
        self.apply(reloaded).await;
        Ok(need_restart)
    }

    fn publish_contexts(&self) {
        let config = self.configs.borrow().clone();
        let has_changed = self.known.publish(&config, &self.tunables);
        let named = self.known.served.borrow().named.clone();
        // Without any cluster in it, the next change could not tell that the file is informerd's.
        let is_due = has_changed && !named.is_empty();
        if let Some(file) = config.write_kubeconfig.as_ref().filter(|_| is_due) {
            let kubeconfig =
                Kubeconfig::of_contexts(&self.endpoint, &named, self.known.current_name());
            if let Err(error) = kubeconfig.rewrite(file, config.world_readable_kubeconfig) {
                tracing::warn!("{error:#}");
            }
        }
    }

    async fn apply(&self, reloaded: Reloaded) {
        let config = Arc::new(reloaded.config);
        let old = self.configs.send_replace(config.clone());
        if !reloaded.changed.is_empty() {
            self.log.set_level(config.log_level);
            self.tunables.set_limits(server_limits(&config));
            self.tunables.set_bypass(config.bypass);
            self.publish_contexts();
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

/// What the status is to say of a reload of `file`.
fn note(file: &Path, reloaded: Result<Vec<String>>) -> Option<String> {
    let problem = match reloaded {
        Ok(keys) if keys.is_empty() => return None,
        Ok(keys) => format!("it takes a restart to apply {}", keys.join(", ")),
        Err(error) => format!(
            "can't be used, so the old settings stay: {}",
            summary(&error)
        ),
    };
    Some(format!("{} has changed, but {problem}", file.display()))
}

fn warn(note: Option<String>) -> Option<String> {
    note.inspect(|note| tracing::warn!("{note}"))
}

/// The parser's further lines quote the file.
fn summary(error: &Error) -> String {
    let message = format!("{error:#}");
    let first = message.lines().next().unwrap_or_default();
    plain(first.trim_start_matches("error: "))
}
