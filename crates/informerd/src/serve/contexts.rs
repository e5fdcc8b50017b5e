//! Works out which contexts are served and which are read-only, as the files change.

use crate::{
    config::Config,
    contexts::{ALL, Selection, check_read_only, expand},
    wiring::cache_config,
};
use anyhow::{Context, Result, ensure};
use informerd_server::{ContextSet, Tunables};
use informerd_upstream::{KubeContext, KubeContexts};
use itertools::Itertools;
use std::mem;
use tokio::sync::watch;

#[derive(Clone)]
pub(super) struct KnownContexts {
    /// The contexts that the kubeconfig has now.
    present: Vec<KubeContext>,
    /// Those, and the last state of each that it has lost. Its `current` is that of the start,
    /// since clients of the root must not find themselves in another cluster.
    seen: KubeContexts,
    /// The one context of an instance without `--contexts`, which never changes.
    only: Option<KubeContext>,
    pub(super) served: watch::Sender<ContextSet>,
}

impl KnownContexts {
    pub(super) fn of_selection(selection: Selection) -> Self {
        Self {
            present: selection.in_kubeconfig.clone(),
            seen: KubeContexts {
                all: selection.in_kubeconfig,
                current: selection.current_name,
            },
            only: None,
            served: watch::Sender::default(),
        }
    }

    pub(super) fn of_only(config: &Config, only: KubeContext) -> Result<Self> {
        // The kubeconfig may be a named pipe, where a second read would wait for ever.
        let is_needed = !config.read_only_contexts.is_empty() || config.file().is_some();
        let all = match is_needed {
            true => KubeContexts::read(&config.cluster().source())?.all,
            false => Vec::new(),
        };
        Ok(Self {
            present: all.clone(),
            seen: KubeContexts { all, current: None },
            only: Some(only),
            served: watch::Sender::default(),
        })
    }

    /// The name of the current context, even if the kubeconfig no longer has that context.
    pub(super) fn current_name(&self) -> Option<&str> {
        self.seen.current.as_deref()
    }

    /// Takes the contexts of a kubeconfig that has changed. Changes nothing if it fails.
    pub(super) fn adopt(&mut self, mut contexts: Vec<KubeContext>) -> Result<()> {
        ensure!(!contexts.is_empty(), "it has no contexts");
        // A context whose cluster has no entry is broken, and has not moved.
        for context in contexts.iter_mut().filter(|it| it.server.is_empty()) {
            if let Ok(before) = self.seen.get(&context.name) {
                context.clone_from(before);
            }
        }
        let mut lost = mem::replace(&mut self.seen.all, contexts.clone());
        lost.retain(|old| contexts.iter().all(|it| it.name != old.name));
        self.seen.all.extend(lost);
        self.present = contexts;
        Ok(())
    }

    /// Fails for a name in `config` that the kubeconfig has never had.
    pub(super) fn check(&self, config: &Config) -> Result<()> {
        check_read_only(&self.seen, &config.read_only_contexts)?;
        for name in self.expand(&config.contexts) {
            self.seen.get(&name).context("can't use --contexts")?;
        }
        Ok(())
    }

    /// Tells the server what to serve. Returns whether the named contexts have changed.
    pub(super) fn publish(&self, config: &Config, tunables: &Tunables) -> bool {
        let set = self.select(config);
        // This comes first, so that a new context takes no write before it is closed.
        for context in set.named.iter().chain(&set.current) {
            let is_read_only = self.is_read_only(context, &config.read_only_contexts);
            tunables.set_read_only(&context.name, is_read_only);
        }
        let old = self.served.send_replace(set);
        old.named != self.served.borrow().named
    }

    fn select(&self, config: &Config) -> ContextSet {
        let find = |name: &str| self.present.iter().find(|it| it.name == name).cloned();
        let current = self.only.clone().or_else(|| find(self.current_name()?));
        let is_warm = self.only.is_some() || !cache_config(config).resources.is_empty();
        let names = self.expand(&config.contexts);
        let named = Vec::from_iter(names.iter().filter_map(|name| find(name)));
        let warm = current
            .iter()
            .filter(|_| is_warm || config.record.is_some());
        let recorded = named.iter().filter(|_| config.record.is_some());
        ContextSet {
            always_running: warm
                .chain(recorded)
                .map(|it| it.name.clone())
                .unique()
                .collect(),
            named,
            current,
            idle_timeout: config.idle_timeout.0,
        }
    }

    /// A read-only context that is gone may have been renamed, so its whole server is then closed.
    fn is_read_only(&self, context: &KubeContext, values: &[String]) -> bool {
        let had_its_server = |name: &str| {
            let named = self.seen.get(name);
            named.is_ok_and(|it| !self.present.contains(it) && it.server == context.server)
        };
        values.iter().any(|it| it == ALL)
            || self
                .expand(values)
                .iter()
                .any(|name| *name == context.name || had_its_server(name))
    }

    fn expand(&self, values: &[String]) -> Vec<String> {
        expand(values, &names(&self.seen.all), &names(&self.present))
    }
}

fn names(contexts: &[KubeContext]) -> Vec<&str> {
    contexts.iter().map(|it| &*it.name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn context(name: &str, server: &str) -> KubeContext {
        KubeContext {
            name: name.into(),
            server: server.into(),
            user: None,
            namespace: "default".into(),
        }
    }

    fn dev_and_prod() -> KnownContexts {
        KnownContexts::of_selection(Selection {
            named: Vec::new(),
            current: None,
            current_name: None,
            in_kubeconfig: vec![context("dev", "a"), context("prod", "b")],
        })
    }

    #[test]
    fn a_half_written_kubeconfig_changes_no_context() {
        let mut known = dev_and_prod();
        assert!(known.adopt(Vec::new()).is_err());
        known
            .adopt(vec![context("dev", ""), context("prod", "")])
            .unwrap();
        assert_eq!(known.present, dev_and_prod().present);
    }

    #[test]
    fn a_read_only_context_stays_so_when_it_is_renamed_or_comes_back() {
        let mut known = dev_and_prod();
        for later in [context("production", "b"), context("prod", "c")] {
            known
                .adopt(vec![context("dev", "a"), later.clone()])
                .unwrap();
            assert!(known.is_read_only(&later, &["prod".into()]));
            assert!(!known.is_read_only(&context("dev", "a"), &["prod".into()]));
        }
        assert!(known.is_read_only(&context("new", "d"), &[ALL.into()]));
    }
}
