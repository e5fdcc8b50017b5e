//! Wires the server together. This is the only file that names all its parts.
//!
//! ```text
//! transport → RequireToken → Route → the stack of one cluster:
//!
//! Parse → Observe → Authenticate ┬ /informerd/at/* → PastApi
//!                                ├ /informerd/*    → Admin (an axum Router)
//!                                └ the rest        → Authorize → Dispatcher
//! ```

use crate::{
    admin::{self, Admin, AdminState, ContextList, ProcessState, Running},
    admission::Admission,
    auth::{Authenticator, Authorizer, Credentials, Mode, SharedModeGuard, UserNames},
    authors::Authors,
    cluster::{Cluster, Clusters, ContextSet},
    consistency::AutoConsistency,
    contexts::Contexts,
    discovery::DiscoveryCache,
    dispatch::{Dispatcher, MAX_REHEARSALS},
    forward::Forwarder,
    lazy::Start,
    middleware::{
        AccessLog, Authenticate, Authenticated, Authorize, Next, Observe, Observers, Parse, Reply,
        RequireToken, Route, Routes,
    },
    past::{self, PastApi},
    pressure,
    query::{Extension, QueryService},
    query_pool::QueryPool,
    read::{CacheService, GzipCache},
    request::StallLimit,
    settings::{Consistency, Settings},
    stats::RequestStats,
    transport::{self, Connections, Listeners},
    visits::{MakeStack, Visits},
};
use futures_util::FutureExt;
use informerd_cacher::Memory;
use informerd_task::{CpuPool, RESTART_PAUSE, supervise};
use std::{sync::Arc, time::Instant};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, watch},
};
use tokio_util::task::AbortOnDropHandle;
use tower::{Service, ServiceBuilder, service_fn};

/// What all clusters share.
struct Process {
    settings: Settings,
    contexts: Arc<ContextList>,
    clusters: Arc<dyn Clusters>,
    query_cores: CpuPool,
    extension: Arc<dyn Extension>,
}

/// Serves connections on `threads` until `shutdown`, then ends the watches and lets other requests
/// finish. The runtime that calls this only accepts connections and serves the admin listener.
pub async fn serve(
    mut sets: watch::Receiver<ContextSet>,
    clusters: Arc<dyn Clusters>,
    memory: Arc<Memory>,
    (settings, extension): (Settings, Arc<dyn Extension>),
    listeners: Listeners,
    threads: &[Handle],
    shutdown: impl Future<Output = ()>,
) {
    let stall_limit = StallLimit {
        timeout_ms: settings.tunables.stall_timeout_ms.clone(),
        memory: memory.clone(),
    };
    let max_connections = settings.tunables.max_connections.clone();
    let connections = Arc::new(Connections::new(max_connections, stall_limit));
    let process_state = Arc::new(ProcessState {
        started: Instant::now(),
        memory: memory.clone(),
        connections: connections.clone(),
        config_notes: settings.tunables.notes.clone(),
        dropped_log_lines: settings.dropped_log_lines.clone(),
    });
    let shed = connections.clone();
    let shed = move || pressure::shed_connections(memory.clone(), shed.clone());
    tokio::spawn(supervise("memory pressure", RESTART_PAUSE, shed));

    let set = sets.borrow_and_update().clone();
    let list = Arc::new(ContextList {
        served: watch::Sender::default(),
        has_prefixes: !set.named.is_empty(),
        process: process_state,
    });
    let routes = Arc::new(Routes {
        contexts: list.clone(),
        process_pages: admin::process_pages(list.clone()),
        has_callers: settings.caller_auth.is_some(),
        has_kubeconfig: list.has_prefixes && settings.writes_kubeconfig,
    });
    let process = Arc::new(Process {
        settings,
        extension,
        contexts: list,
        query_cores: CpuPool::of_half_the_cores(),
        clusters,
    });
    let for_starts = process.clone();
    let contexts = Contexts {
        list: process.contexts.clone(),
        tunables: process.settings.tunables.clone(),
        starter: move |name: &str, is_current| starter(for_starts.clone(), name, is_current),
    };
    contexts.serve(&set);
    let _following = AbortOnDropHandle::new(tokio::spawn(async move {
        supervise("contexts", RESTART_PAUSE, || contexts.follow(sets.clone())).await;
    }));
    let token = process.settings.token.clone();
    let for_connection = move |connection, chain| RequireToken {
        inner: Route::new(routes.clone(), connection, chain),
        token: token.clone(),
    };
    transport::serve(
        listeners,
        connections,
        threads,
        for_connection,
        admin::open_routes(process.contexts.clone()),
        shutdown,
    )
    .await;
}

fn starter(process: Arc<Process>, name: &str, is_current: bool) -> Start<Running> {
    let name = name.to_owned();
    Box::new(move || {
        let (process, name) = (process.clone(), name.clone());
        Box::pin(async move {
            let cluster = process.clusters.clone().start(&name).await?;
            Ok(run(&cluster, &process, &name, is_current))
        })
    })
}

/// Builds all the layers and the state of one cluster.
fn run(cluster: &Cluster, process: &Process, name: &str, is_current: bool) -> Running {
    let read_only = process.settings.tunables.read_only(name);
    let Cluster {
        upstream, registry, ..
    } = cluster;
    let (settings, memory) = (&process.settings, registry.memory().clone());
    let discovery = Arc::new(DiscoveryCache::new(
        upstream.clone(),
        registry.clone(),
        settings.gzip,
    ));
    let gzip_cache = Arc::new(GzipCache::new(memory.clone()));
    let drop_copies = {
        let (discovery, gzip_cache) = (discovery.clone(), gzip_cache.clone());
        move || pressure::drop_copies(memory.clone(), discovery.clone(), gzip_cache.clone())
    };
    let memory_task = tokio::spawn(supervise("memory pressure", RESTART_PAUSE, drop_copies));
    let stats = Arc::new(RequestStats::new());
    let authenticator = settings
        .caller_auth
        .map(|_| Arc::new(Authenticator::new(upstream.clone())));
    let authorizer = settings
        .caller_auth
        .map(|auth| Arc::new(Authorizer::new(upstream, registry.clone(), auth)));

    upstream.review_self();
    let state = Arc::new(AdminState {
        upstream: upstream.clone(),
        registry: registry.clone(),
        stats: stats.clone(),
        admission: Admission::new(
            registry.memory().clone(),
            settings.tunables.max_watches_per_caller.clone(),
            settings.tunables.max_forwarded_per_caller.clone(),
        ),
        process: process.contexts.process.clone(),
        authorizer: authorizer.clone(),
        has_protobuf: settings.protobuf,
        read_only,
        switch: settings.tunables.bypass.clone(),
        record: cluster.record.clone(),
        contexts: is_current.then(|| process.contexts.clone()),
    });
    let caches = CacheService {
        registry: registry.clone(),
        topology: cluster.topology.clone(),
        consistency: settings.consistency,
        has_protobuf: settings.protobuf,
        gzip: settings.gzip,
        gzip_cache,
        pool: QueryPool::new(&process.query_cores, registry.memory().clone()),
        switch: state.switch.clone(),
    };
    let users = authorizer
        .clone()
        .map(|it| Arc::new(UserNames::new(upstream.clone(), it, settings.access_log)));
    let queries = Arc::new(QueryService {
        caches: caches.clone(),
        mode: mode(cluster, settings, authorizer.clone()),
        scalings: Arc::default(),
        authors: Arc::new(Authors::new(
            upstream.clone(),
            users.clone(),
            cluster.record.clone(),
        )),
        record: cluster.record.clone(),
        admission: state.admission.clone(),
        extension: process.extension.clone(),
        context: name.into(),
    });
    let past = Arc::new(PastApi {
        record: cluster.record.clone(),
        caches,
        mode: mode(cluster, settings, authorizer),
        admission: state.admission.clone(),
    });
    let api = api(cluster, settings, discovery, &state, &queries);
    let pages_or_api = pages_or_api(Arc::new(Admin::new(state.clone(), queries)), past, api);
    let observers = Arc::new(Observers {
        stats,
        users,
        access_log: settings.access_log.then(|| AccessLog {
            cluster: process.contexts.label(name).map(Arc::from),
        }),
        catalog: registry.catalog().clone(),
    });

    let has_topology = cluster.topology.is_some();
    let make_stack: MakeStack = Box::new(move |connection, chain| {
        let credentials = Arc::new(Credentials::new(chain));
        let mut stack = ServiceBuilder::new()
            .layer_fn(|inner| Parse {
                inner,
                connection: connection.clone(),
                has_topology,
            })
            .layer_fn(|inner| Observe {
                inner,
                observers: observers.clone(),
                address: connection.address,
            })
            .layer_fn(|inner| Authenticate {
                inner,
                authenticator: authenticator.clone(),
                credentials: credentials.clone(),
            })
            .service(pages_or_api.clone());
        Box::new(move |request| stack.call(request))
    });
    Running {
        cluster: cluster.clone(),
        clusters: process.clusters.clone(),
        state,
        visits: Visits::new(make_stack, process.contexts.has_prefixes),
        _memory_task: AbortOnDropHandle::new(memory_task),
    }
}

/// Sends informerd's own pages to `admin`, requests about a moment to `past`, and all others to `api`.
fn pages_or_api(
    admin: Arc<Admin>,
    past: Arc<PastApi>,
    mut api: impl Next<Authenticated> + Sync,
) -> impl Next<Authenticated> + Sync {
    service_fn(move |request: Authenticated| {
        if let Some(time) = past::time_of(&request.info) {
            let (past, Authenticated { info, caller, .. }) = (past.clone(), request);
            return async move { Ok(past.reply(&info, caller.as_ref(), time).await) }.boxed();
        }
        if !request.info.is_admin() {
            return api.call(request);
        }
        let admin = admin.clone();
        let Authenticated { info, caller, .. } = request;
        async move {
            let (outcome, response) = admin.respond(&info, caller.as_ref()).await;
            Ok(Reply::new(outcome, response))
        }
        .boxed()
    })
}

/// The service for the Kubernetes API.
fn api(
    cluster: &Cluster,
    settings: &Settings,
    discovery: Arc<DiscoveryCache>,
    state: &AdminState,
    queries: &QueryService,
) -> impl Next<Authenticated> + Sync + use<> {
    let Cluster {
        upstream,
        registry,
        topology,
        ..
    } = cluster;
    let (authorizer, read_only) = (state.authorizer.clone(), state.read_only.clone());
    let may_delete = authorizer.is_some() || settings.allow_writes || settings.allow_some_writes;
    let is_auto = settings.consistency == Consistency::Auto && may_delete;
    let consistency = is_auto.then(|| Arc::new(AutoConsistency::new(read_only.clone())));
    let dispatcher = Arc::new(Dispatcher {
        consistency: consistency.clone(),
        caches: queries.caches.clone(),
        discovery,
        admission: state.admission.clone(),
        stats: state.stats.clone(),
        rehearsals: Arc::new(Semaphore::new(MAX_REHEARSALS)),
        forwarder: Forwarder::new(
            upstream.clone(),
            registry.clone(),
            authorizer.clone(),
            topology.clone(),
            queries.scalings.clone(),
            queries.authors.clone(),
            settings.tunables.max_forwarded_lists.clone(),
        ),
    });
    let dispatch = service_fn(move |request| {
        let dispatcher = dispatcher.clone();
        async move { Ok(dispatcher.dispatch(request).await) }.boxed()
    });
    let mode = mode(cluster, settings, authorizer);
    Authorize::new(
        dispatch,
        mode,
        read_only,
        registry.catalog().clone(),
        // In an outage, `--serve-stale` answers a controller's GET from a cache.
        consistency.filter(|_| registry.limits().serve_stale.is_zero()),
        state.switch.clone(),
        upstream.clone(),
    )
}

fn mode(cluster: &Cluster, settings: &Settings, authorizer: Option<Arc<Authorizer>>) -> Mode {
    match authorizer {
        Some(authorizer) => Mode::Caller(authorizer),
        None => Mode::Shared(SharedModeGuard {
            catalog: cluster.registry.catalog().clone(),
            allow_writes: settings.allow_writes,
            allow_secrets: settings.allow_secrets,
        }),
    }
}
