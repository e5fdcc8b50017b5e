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

/// Whether `served` is the same user's view of the same server as `context`. It may have started
/// after the kubeconfig had changed, and before anyone noticed.
fn stands_for(served: &ServedContext, context: &KubeContext) -> bool {
    let is_same = |it: &KubeContext| {
        (&it.name, &it.user) == (&context.name, &context.user)
            && it.server.trim_end_matches('/') == context.server.trim_end_matches('/')
    };
    served.name == context.name
        && (is_same(&served.current()) || is_same(&served.in_kubeconfig.lock()))
}

async fn keep_trying(context: Arc<ServedContext>) {
    let mut backoff = Backoff::new();
    while context.always_runs()
        && matches!(context.cluster.start().await, Err(StartError::Failed(_)))
    {
        backoff.pause(RETRY_PAUSE).await;
    }
}
