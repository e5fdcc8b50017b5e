//! Keeps the served contexts in step with a [`ContextSet`], and stops those that are idle.

use crate::{
    admin::{ContextList, Running, Served, ServedContext},
    cluster::ContextSet,
    lazy::{Lazy, RETRY_PAUSE, Start, StartError},
    tunables::Tunables,
};
use informerd_task::Backoff;
use informerd_upstream::KubeContext;
use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::{sync::watch, time::sleep};

const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The only writer of a [`ContextList`].
pub(crate) struct Contexts<F> {
    pub(crate) list: Arc<ContextList>,
    pub(crate) tunables: Tunables,
    /// Makes the way to start a context, given its name and whether it is the current one.
    pub(crate) starter: F,
}

impl<F: Fn(&str, bool) -> Start<Running>> Contexts<F> {
    pub(crate) async fn follow(&self, mut sets: watch::Receiver<ContextSet>) {
        loop {
            tokio::select! {
                Ok(()) = sets.changed() => self.serve(&sets.borrow_and_update()),
                () = sleep(IDLE_CHECK_INTERVAL) => self.stop_idle(sets.borrow().idle_timeout),
            }
        }
    }

    pub(crate) fn serve(&self, set: &ContextSet) {
        let before = self.list.served();
        let find_or_add = |context: &KubeContext| {
            let kept = before.all().find(|it| stands_for(it, context));
            let served = kept.cloned().unwrap_or_else(|| self.add(context, set));
            served.in_kubeconfig.lock().clone_from(context);
            served
        };
        let named = Vec::from_iter(set.named.iter().map(find_or_add));
        let root = named.iter().find(|it| it.is_current).cloned();
        let root = root.or_else(|| set.current.as_ref().map(find_or_add));
        let served = Arc::new(Served { root, named });
        self.list.served.send_replace(served.clone());
        for old in before.all() {
            if !served.all().any(|it| Arc::ptr_eq(it, old)) {
                old.cluster.remove();
            }
        }
        for context in served.all() {
            let always_runs = set.always_running.contains(&context.name);
            if !context.always_runs.swap(always_runs, Relaxed) && always_runs {
                tokio::spawn(keep_trying(context.clone()));
            }
        }
    }

    fn add(&self, context: &KubeContext, set: &ContextSet) -> Arc<ServedContext> {
        let is_current = set.current.as_ref() == Some(context);
        Arc::new(ServedContext {
            name: context.name.clone(),
            in_kubeconfig: context.clone().into(),
            is_current,
            always_runs: false.into(),
            read_only: self.tunables.read_only(&context.name),
            cluster: Lazy::new((self.starter)(&context.name, is_current)),
        })
    }

    fn stop_idle(&self, idle_timeout: Duration) {
        for context in self.list.served().all() {
            context.cluster.stop_if(|running| {
                running.visits.unused_for() > idle_timeout
                    && !context.always_runs()
                    && !running.cluster.registry.serves_stale()
            });
        }
    }
}

/// Whether `served` is the same user's view of the same server as `context`. A start reads the
/// kubeconfig by itself, perhaps halfway through a change, so what a cluster has started with counts.
fn stands_for(served: &ServedContext, context: &KubeContext) -> bool {
    if served.name != context.name {
        return false;
    }
    let current = served.current();
    current.user == context.user && is_same_server(&current.server, &context.server)
}

/// A started cluster's URL has a path and a scheme in lower case. The kubeconfig's needs neither.
fn is_same_server(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|url| {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        (scheme.to_ascii_lowercase(), rest.trim_end_matches('/'))
    });
    one == other
}

async fn keep_trying(context: Arc<ServedContext>) {
    let mut backoff = Backoff::new();
    while context.always_runs()
        && matches!(context.cluster.start().await, Err(StartError::Failed(_)))
    {
        backoff.pause(RETRY_PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_may_be_written_in_several_ways() {
        for (written, is_same) in [
            ("https://a:1", true),
            ("HTTPS://a:1/", true),
            ("a:1", false),
            ("http://a:1", false),
            ("https://a:2", false),
            ("https://a:1/b", false),
        ] {
            assert_eq!(
                is_same_server("https://a:1/", written),
                is_same,
                "{written}"
            );
        }
        assert!(is_same_server("http://a:1/", "a:1"));
    }
}
