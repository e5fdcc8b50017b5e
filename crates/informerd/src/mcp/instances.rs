//! Which instance answers a call: a running one if it can, and else one within this process.

use crate::{
    config::Config,
    contexts::ALL,
    instance::{Chosen, Instance, Private},
    logging::{self, Format, Level, Log},
    run::new_token,
    serve::{Server, start_serving_threads},
    values::Period,
};
use anyhow::{Context, Result, ensure};
use informerd_server::{Address, Listener};
use informerd_upstream::{KubeContext, KubeContexts, Source};
use itertools::Itertools;
use std::{env, net::Ipv4Addr, num::NonZeroU16, sync::Arc, time::Duration};
use tokio::{
    runtime::Handle,
    sync::{Mutex, watch},
    task::spawn_local,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Whatever has the usual port may be no informerd, and may never answer.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// A conversation has long pauses, and a cache that ends takes its changes with it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Instances {
    flags: Instance,
    own: Mutex<Option<Own>>,
    threads: Vec<Handle>,
    log: Log,
}

/// The way to the contexts of one call.
pub(super) struct Found {
    pub(super) instance: Instance,
    /// The name of the first.
    pub(super) context: Option<String>,
    pub(super) is_own: bool,
}

struct Own {
    private: Private,
    contexts: Vec<KubeContext>,
    _stop: DropGuard,
}

impl Instances {
    pub(super) fn new(flags: Instance) -> Result<Self> {
        Ok(Self {
            flags,
            own: Mutex::default(),
            threads: start_serving_threads(&config(false)?)?,
            // A plugin's link to log in at is a warning.
            log: logging::start(Level::Warn, Format::Text, true),
        })
    }

    /// Takes a name, [`ALL`], or `None` for the default.
    pub(super) async fn find(&self, context: Option<&str>) -> Result<Found> {
        let running = self.flags.about(context);
        if self.flags.is_named() {
            return Found::at(running, false).await;
        }
        if let Some(served) = self.running_contexts().await
            && (context != Some(ALL) || has_all(&served))
            && let Ok(found) = Found::at(running.clone(), false).await
        {
            return Ok(found);
        }
        Found::at(running.at(self.own().await?), true).await
    }

    /// All that a call may name.
    pub(super) async fn contexts(&self) -> Result<Vec<Chosen>> {
        if self.flags.is_named() {
            return self.flags.about(Some(ALL)).chosen().await;
        }
        let own = self.find(Some(ALL)).await?.instance.chosen().await?;
        let all = own
            .into_iter()
            .chain(self.running_contexts().await.unwrap_or_default());
        Ok(all.unique_by(|it| it.name.clone()).collect())
    }

    async fn running_contexts(&self) -> Option<Vec<Chosen>> {
        let all = self.flags.about(Some(ALL));
        timeout(PROBE_TIMEOUT, all.chosen()).await.ok()?.ok()
    }

    /// Starts it at its first use, and again once the kubeconfig has a context that it lacks.
    async fn own(&self) -> Result<Private> {
        let contexts = KubeContexts::read(&Source::default())?.all;
        // The usual error would name --kubeconfig, which here must lead to an instance.
        ensure!(
            !contexts.is_empty() || env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
            "found no running instance for this, and no kubeconfig; set KUBECONFIG for `informerd mcp`"
        );
        let mut own = self.own.lock().await;
        if let Some(own) = own.as_ref().filter(|it| it.serves(&contexts)) {
            return Ok(own.private.clone());
        }
        Ok(own
            .insert(Box::pin(self.start(contexts)).await?)
            .private
            .clone())
    }

    async fn start(&self, contexts: Vec<KubeContext>) -> Result<Own> {
        let configs = watch::Sender::new(Arc::new(config(!contexts.is_empty())?));
        let token = new_token()?;
        let listen = async |_: &[KubeContext]| {
            let listener = Listener::bind(&Address::Tcp((Ipv4Addr::LOCALHOST, 0).into())).await;
            listener.context("can't listen on loopback")
        };
        let server = Server::bind(configs.subscribe(), &self.log, Some(&token), listen).await?;
        let private = Private {
            url: server.url(),
            trusted: server.trusted().unwrap_or_default(),
            token,
        };
        let (threads, stopped) = (self.threads.clone(), CancellationToken::new());
        let stop = stopped.clone().drop_guard();
        spawn_local(async move { server.serve(&threads, stopped.cancelled()).await });
        Ok(Own {
            private,
            contexts,
            _stop: stop,
        })
    }
}

impl Found {
    async fn at(instance: Instance, is_own: bool) -> Result<Self> {
        let first = instance.chosen().await?.into_iter().next();
        Ok(Self {
            context: first.and_then(|it| it.name),
            instance,
            is_own,
        })
    }
}

impl Own {
    /// A context whose namespace has changed is still the same.
    fn serves(&self, contexts: &[KubeContext]) -> bool {
        let key = |it: &KubeContext| (it.name.clone(), it.server.clone(), it.user.clone());
        let is_served = |it| self.contexts.iter().map(key).contains(&it);
        contexts.iter().map(key).all(is_served)
    }
}

/// Whether `served` has each context of the kubeconfig.
fn has_all(served: &[Chosen]) -> bool {
    let contexts = KubeContexts::read(&Source::default()).map(|it| it.all);
    let is_served = |name| served.iter().any(|it| it.name.as_ref() == Some(name));
    contexts.iter().flatten().all(|it| is_served(&it.name))
}

/// The variables and the file of `serve` don't apply, so nothing opens it to writes or to Secrets.
fn config(has_contexts: bool) -> Result<Config> {
    let mut config = Config::of_defaults()?;
    config.listen = Address::Tcp((Ipv4Addr::LOCALHOST, 0).into());
    config.contexts = Vec::from_iter(has_contexts.then(|| ALL.to_owned()));
    config.idle_timeout = Period(IDLE_TIMEOUT);
    config.threads = Some(NonZeroU16::MIN);
    Ok(config)
}
