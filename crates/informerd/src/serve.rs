//! `informerd serve`: wires the clusters to the server.

mod clusters;
mod config_file;
mod contexts;
mod memory;
mod predecessor;
mod record;
mod reload;

use self::{clusters::Clusters, contexts::KnownContexts, reload::Reloader};
use crate::{
    config::{Auth, Config},
    kubeconfig::{self, Endpoint, Kubeconfig},
    logging::{self, Log},
    pod,
    runtime::{self, start_thread},
    signals,
    wiring::{self, cache_config, server_limits, settings, tls},
};
use anyhow::{Context, Result, bail, ensure};
use informerd_server::{Address, ContextSet, Listener, Listeners, Settings, Tls, Tunables};
use informerd_upstream::KubeContext;
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    thread,
};
use tokio::{runtime::Handle, sync::watch};
use tokio_util::sync::CancellationToken;
use tracing::Span;

const LOOP: &str = "the kubeconfig leads back to informerd itself; set --kubeconfig or KUBECONFIG to one that leads to the cluster";

pub(crate) fn run(config: Config) -> Result<()> {
    // Each connection is a file, and the usual soft limit is 1024.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let threads = start_serving_threads(&config)?;
    let log = logging::start(config.log_level, config.log_format, config.has_contexts());
    runtime::block_on(async {
        let hangups = signals::hangups()?;
        predecessor::wait_for_exit(&config).await;
        let config = Arc::new(config);
        let configs = watch::Sender::new(config.clone());
        let listen = async |_: &[KubeContext]| bind(&config.listen).await;
        let server = Server::bind(configs.subscribe(), &log, None, listen).await?;
        // Until here an interrupt ends the process at once, even within a login.
        let shutdown = signals::shutdown()?;
        ensure!(!server.serves_only_itself(), LOOP);
        let token = (config.auth == Auth::Shared).then_some(kubeconfig::PLACEHOLDER_TOKEN);
        if let Some(file) = &config.write_kubeconfig {
            let kubeconfig = server.kubeconfig(kubeconfig::NAME, token);
            kubeconfig.rewrite(file, config.world_readable_kubeconfig)?;
            if let Some(warning) = server
                .listeners
                .tls
                .as_ref()
                .and_then(wiring::trust_warning)
            {
                tracing::warn!("{warning}");
            }
        }
        let clusters = server.clusters.clone();
        let reloader = Reloader {
            configs,
            clusters: clusters.clone(),
            known: server.known.clone(),
            endpoint: server.endpoint(token),
            tunables: server.settings.tunables.clone(),
            log: &log,
        };
        tokio::select! {
            () = server.serve(&threads, shutdown) => Ok(()),
            never = reloader.run(hangups) => never,
            // Beside other contexts, one that loops is only a cluster that doesn't work.
            () = clusters.loops_back(), if !config.has_contexts() => bail!(LOOP),
        }
    })
}

/// The main thread only accepts connections and serves the admin listener, so a probe there never
/// waits for a list.
pub(crate) fn start_serving_threads(config: &Config) -> Result<Vec<Handle>> {
    let count = match config.threads {
        Some(count) => count.into(),
        None => thread::available_parallelism()?,
    };
    (0..count.get())
        .map(|_| start_thread("serving", &Span::none(), CancellationToken::new()))
        .collect()
}

/// An instance that has its sockets, and accepts no connection yet.
pub(crate) struct Server {
    clusters: Arc<Clusters>,
    known: KnownContexts,
    listeners: Listeners,
    settings: Settings,
}

impl Server {
    /// With a `token`, the instance is private to those who have that token. `listen` is told the
    /// contexts that will be served.
    pub(crate) async fn bind(
        configs: watch::Receiver<Arc<Config>>,
        log: &Log,
        token: Option<&str>,
        listen: impl AsyncFnOnce(&[KubeContext]) -> Result<Listener>,
    ) -> Result<Self> {
        let config = configs.borrow().clone();
        for warning in config.warnings() {
            tracing::warn!("{warning}");
        }
        let tls = tls(&config, token.is_some())?;
        let clusters = Clusters::new(configs, token.is_none())?;
        let known = match config.selection()? {
            Some(selection) => KnownContexts::of_selection(selection),
            None => KnownContexts::of_only(&config, clusters.start_only().await?)?,
        };
        known.check(&config)?;
        let tunables = Tunables::new(server_limits(&config));
        tunables.set_bypass(config.bypass);
        known.publish(&config, &tunables);
        if let Some(warning) = cache_config(&config).warning() {
            tracing::warn!("{warning}");
        }
        let ContextSet { named, current, .. } = known.served.borrow().clone();
        let api = listen(if named.is_empty() {
            current.as_slice()
        } else {
            &named
        })
        .await?;
        let is_shared = config.auth == Auth::Shared;
        if is_shared && config.allow_local_users {
            api.open_to_all_users()?;
        }
        let is_private =
            is_shared && !config.allow_local_users && token.is_none() && !pod::has_own_network();
        let admin = match &config.admin_listen {
            Some(address) => Some(bind(address).await?),
            None => None,
        };
        Ok(Self {
            clusters,
            known,
            listeners: Listeners {
                api,
                tls,
                is_private,
                admin,
            },
            settings: settings(&config, log, tunables, token),
        })
    }

    /// Where a client on this host finds the instance.
    pub(crate) fn url(&self) -> String {
        let Listeners { api, tls, .. } = &self.listeners;
        let Address::Tcp(mut address) = *api.address() else {
            return api.address().to_string();
        };
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let scheme = if tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{address}")
    }

    /// Whether `--contexts` was given the kubeconfig that informerd itself has written.
    fn serves_only_itself(&self) -> bool {
        let own = self.url() + "/";
        let ContextSet { named, current, .. } = &*self.known.served.borrow();
        let mut all = named.iter().chain(current);
        !named.is_empty() && all.all(|it| it.server.starts_with(&own))
    }

    /// The context that is served at the root.
    pub(crate) fn current(&self) -> Option<KubeContext> {
        self.known.served.borrow().current.clone()
    }

    fn endpoint(&self, token: Option<&str>) -> Endpoint {
        Endpoint {
            url: self.url(),
            trusted: self.trusted(),
            token: token.map(str::to_owned),
        }
    }

    /// The certificates that clients are to trust, in PEM.
    pub(crate) fn trusted(&self) -> Option<String> {
        self.listeners.tls.as_ref().map(Tls::trusted)
    }

    /// A kubeconfig that leads here. Without `--contexts`, its one context is called `name`.
    pub(crate) fn kubeconfig(&self, name: &str, token: Option<&str>) -> Kubeconfig {
        let (endpoint, served) = (self.endpoint(token), self.known.served.borrow());
        match served.current.as_ref().filter(|_| served.named.is_empty()) {
            Some(only) => Kubeconfig::of_root(&endpoint, name, only),
            None => Kubeconfig::of_contexts(&endpoint, &served.named, self.known.current_name()),
        }
    }

    pub(crate) async fn serve(self, threads: &[Handle], shutdown: impl Future<Output = ()>) {
        if let Some(admin) = &self.listeners.admin {
            tracing::info!(address = %admin.address(), "serving probes and metrics");
        }
        let ContextSet { named, current, .. } = self.known.served.borrow().clone();
        let root = current.as_ref();
        tracing::info!(
            url = %self.url(),
            upstream = root.map(|it| display(&it.server)),
            context = root.map(|it| &it.name).filter(|name| !name.is_empty()),
            contexts = Some(named.len()).filter(|count| *count > 0),
            version = env!("CARGO_PKG_VERSION"),
            "listening",
        );
        let serving = informerd_server::serve(
            self.known.served.subscribe(),
            self.clusters.clone(),
            self.clusters.memory.clone(),
            (self.settings, Arc::new(informerd_triage::Triage)),
            self.listeners,
            threads,
            shutdown,
        );
        tokio::select! {
            () = serving => {}
            never = self.clusters.follow_memory_limit() => never,
        }
        self.clusters.save_before_exit().await;
    }
}

async fn bind(address: &Address) -> Result<Listener> {
    Listener::bind(address)
        .await
        .with_context(|| format!("can't listen on {address}"))
}
