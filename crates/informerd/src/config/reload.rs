//! Which settings a running instance can change.

use super::{
    Config,
    sources::{Given, key},
};
use anyhow::{Result, ensure};

/// What a new text of the file means for a running instance. Settings are named by their keys.
pub(crate) struct Reloaded {
    /// A setting that needs a restart has its old value here.
    pub(crate) config: Config,
    pub(crate) changed: Vec<String>,
    pub(crate) need_restart: Vec<String>,
    /// A message for each edit that a flag or a variable overrides.
    pub(crate) overridden: Vec<String>,
}

/// The struct expression makes the compiler refuse a field of [`Config`] that is in neither list.
macro_rules! merge {
    ($old:ident, $new:ident, reloaded: [$($reloaded:ident),* $(,)?], fixed: [$($fixed:ident),* $(,)?] $(,)?) => {
        Reloaded {
            changed: differing([$((stringify!($reloaded), $old.$reloaded != $new.$reloaded)),*]),
            need_restart: differing([$((stringify!($fixed), $old.$fixed != $new.$fixed)),*]),
            overridden: overridden($old, &$new),
            config: Config {
                $($reloaded: $new.$reloaded,)*
                $($fixed: Clone::clone(&$old.$fixed),)*
                sources: $new.sources,
            },
        }
    };
}

impl Config {
    /// Fails if informerd would not start with this `text` in its file, or if `text` has gone blank.
    pub(crate) fn reload(&self, text: String) -> Result<Reloaded> {
        let (old, new) = (self, Self::parse(self.sources.flags.clone(), text)?);
        new.validate()?;
        // A file is blank while it is being rewritten, and that must not drop every cache.
        ensure!(
            new.sources.keys.is_some() || old.sources.keys.is_none(),
            "it is empty; write {{}} in it to have the defaults"
        );
        let mut reloaded = merge!(
            old,
            new,
            reloaded: [
                resources,
                presets,
                indexes,
                on_demand,
                idle_timeout,
                namespaces,
                memory_limit,
                history,
                history_size,
                max_connections,
                max_forwarded_lists,
                max_watches_per_caller,
                max_forwarded_per_caller,
                stall_timeout,
                log_level,
                contexts,
                read_only_contexts,
                bypass,
            ],
            fixed: [
                config,
                kubeconfig,
                context,
                cache_dir,
                record,
                record_for,
                record_size,
                protobuf,
                compact,
                listen,
                admin_listen,
                tls_cert,
                tls_key,
                write_kubeconfig,
                world_readable_kubeconfig,
                gzip,
                service_topology,
                node_name,
                auth,
                auth_ttl,
                reauthorize_watches,
                client_ca,
                allow_local_users,
                allow_secrets,
                allow_writes,
                allow_writes_to,
                consistency,
                max_staleness,
                serve_stale,
                verify,
                threads,
                access_log,
                log_format,
            ],
        );
        // Whether there are contexts at all decides what the paths and the log's lines mean.
        if reloaded.config.has_contexts() != old.has_contexts() {
            reloaded.config.contexts.clone_from(&old.contexts);
            reloaded.changed.retain(|it| it != "contexts");
            reloaded.need_restart.push("contexts".into());
        }
        Ok(reloaded)
    }
}

fn differing(fields: impl IntoIterator<Item = (&'static str, bool)>) -> Vec<String> {
    let differing = fields.into_iter().filter(|(_, differs)| *differs);
    differing.map(|(field, _)| key(field)).collect()
}

fn overridden(old: &Config, new: &Config) -> Vec<String> {
    let before = old.given();
    let is_edited = |now: &Given| {
        !before
            .iter()
            .any(|it| (&it.key, &it.in_file) == (&now.key, &now.in_file))
    };
    let edited = new.given().into_iter().filter(is_edited);
    edited.filter_map(|given| given.overriding()).collect()
}
