//! Wires the server together. This is the only file that names all its parts.
//!
//! ```text
//! transport → RequireToken → Route → the stack of one cluster:
//!
//! Parse → Observe → Authenticate ┬ /informerd/* → Admin (an axum Router)
//!                                └ the rest     → Authorize → Dispatcher
//! ```

use crate::{
    admin::{self, Admin, AdminState, ContextEntry, ContextList, ProcessState},
    admission::Admission,
    auth::{Authenticator, Authorizer, Credentials, Mode, SharedModeGuard, UserNames},
    cluster::{Cluster, ServedContext},
    consistency::AutoConsistency,
    discovery::DiscoveryCache,
    dispatch::Dispatcher,
    forward::Forwarder,
    lazy::Lazy,
    middleware::{
        AccessLog, Authenticate, Authenticated, Authorize, MakeStack, Next, Observe, Observers,
        Parse, Reply, RequireToken, Route, Routes, Target,
    },
    pressure,
    query::QueryService,
    query_pool::QueryPool,
    read::{CacheService, GzipCache},
    request::StallLimit,
    scalings::Scalings,
    settings::{Consistency, Settings},
    stats::RequestStats,
    transport::{self, Connections, Listeners},
    tunables::ReadOnly,
};
use futures_util::FutureExt;
use informerd_cacher::Memory;
use informerd_task::{CpuPool, RESTART_PAUSE, supervise};
use parking_lot::Mutex;
use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};
use tokio::runtime::Handle;
use tower::{Service, ServiceBuilder, service_fn};

/// What all clusters share.
struct Process {
    settings: Settings,
    contexts: Arc<ContextList>,
    query_cores: CpuPool,
}

/// Serves connections on `threads` until `shutdown`, then ends the watches and lets other requests
/// finish. The runtime that calls this only accepts connections and serves the admin listener.
pub async fn serve(
    contexts: Vec<ServedContext>,
    memory: Arc<Memory>,
    settings: Settings,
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

    let entry = |served: &ServedContext| ContextEntry {
        context: served.context.clone().into(),
        is_current: served.is_current,
        starts_at_once: served.starts_at_once,
        read_only: settings.tunables.read_only(&served.context.name),
        state: OnceLock::new(),
        start_failure: Default::default(),
    };
    let entries = contexts.iter().map(entry).collect();
    let process = Arc::new(Process {
        settings,
        query_cores: CpuPool::of_half_the_cores(),
        contexts: Arc::new(ContextList {
            entries,
            has_prefixes: contexts.iter().any(|served| served.has_prefix),
            process: process_state,
        }),
    });
    let routes = Arc::new(routes(&process, contexts));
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

fn routes(process: &Arc<Process>, contexts: Vec<ServedContext>) -> Routes {
    let list = &process.contexts;
    let mut routes = Routes {
        root: None,
        prefixed: Vec::new(),
        process_pages: admin::process_pages(list.clone()),
        has_callers: process.settings.caller_auth.is_some(),
        has_kubeconfig: list.has_prefixes && process.settings.writes_kubeconfig,
    };
    for (index, served) in contexts.into_iter().enumerate() {
        let process = process.clone();
        let start = move || {
            let process = process.clone();
            let build = move |started: Result<Cluster, String>| {
                let entry = &process.contexts.entries[index];
                *entry.start_failure.lock() = started.as_ref().err().cloned();
                Ok(stack(&started?, &process, entry))
            };
            (served.start)().map(build).boxed()
        };
        let target = Target {
            context: list.entries[index].context.clone(),
            index,
            cluster: Lazy::new(Box::new(start)),
        };
        if served.starts_at_once {
            tokio::spawn(target.cluster.clone().keep_trying());
        }
        if served.is_current {
            routes.root = Some(target.clone());
        }
        if served.has_prefix {
            routes.prefixed.push(target);
        }
    }
    routes
}

/// Builds all the layers and the state of one cluster.
fn stack(cluster: &Cluster, process: &Process, entry: &ContextEntry) -> MakeStack {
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
    tokio::spawn(supervise("memory pressure", RESTART_PAUSE, drop_copies));
    let stats = Arc::new(RequestStats::new());
    let authenticator = settings
        .caller_auth
        .map(|_| Arc::new(Authenticator::new(upstream.clone())));
    let authorizer = settings
        .caller_auth
        .map(|auth| Arc::new(Authorizer::new(upstream, registry.clone(), auth)));

    upstream.review_self();
    let state = entry.state.get_or_init(|| {
        Arc::new(AdminState {
            upstream: upstream.clone(),
            registry: registry.clone(),
            stats: stats.clone(),
            process: process.contexts.process.clone(),
            authorizer: authorizer.clone(),
            has_protobuf: settings.protobuf,
            read_only: entry.read_only.clone(),
            contexts: entry.is_current.then(|| process.contexts.clone()),
        })
    });
    let scalings = Arc::new(Scalings::default());
    let caches = CacheService {
        registry: registry.clone(),
        topology: cluster.topology.clone(),
        consistency: settings.consistency,
        has_protobuf: settings.protobuf,
        gzip: settings.gzip,
        gzip_cache,
        pool: QueryPool::new(&process.query_cores, registry.memory().clone()),
    };
    let queries = Arc::new(QueryService {
        caches: caches.clone(),
        mode: mode(cluster, settings, authorizer.clone()),
        scalings: scalings.clone(),
    });
    let admin = Arc::new(Admin::new(state.clone(), queries));
    let api = api(
        cluster,
        settings,
        discovery,
        caches,
        authorizer.clone(),
        entry.read_only.clone(),
        scalings,
    );
    let pages_or_api = pages_or_api(admin, api);
    let observers = Arc::new(Observers {
        stats,
        users: authorizer.map(|authorizer| UserNames::new(upstream.clone(), authorizer)),
        access_log: settings.access_log.then(|| AccessLog {
            cluster: process.contexts.label(entry).map(Arc::from),
        }),
        catalog: registry.catalog().clone(),
    });

    let has_topology = cluster.topology.is_some();
    Box::new(move |connection, chain| {
        let credentials = Arc::new(Credentials::new(chain));
        let stack = ServiceBuilder::new()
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
        // Only the connection's own thread takes this lock, and a clone would touch counts that all share.
        let stack = Mutex::new(stack);
        Box::new(move |request| stack.lock().call(request))
    })
}

/// Sends informerd's own pages to `admin`, and all other requests to `api`.
fn pages_or_api(
    admin: Arc<Admin>,
    mut api: impl Next<Authenticated> + Sync,
) -> impl Next<Authenticated> + Sync {
    service_fn(move |request: Authenticated| {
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
    caches: CacheService,
    authorizer: Option<Arc<Authorizer>>,
    read_only: ReadOnly,
    scalings: Arc<Scalings>,
) -> impl Next<Authenticated> + Sync + use<> {
    let Cluster {
        upstream,
        registry,
        topology,
    } = cluster;
    let may_delete = authorizer.is_some() || settings.allow_writes || settings.allow_some_writes;
    let is_auto = settings.consistency == Consistency::Auto && may_delete;
    let dispatcher = Arc::new(Dispatcher {
        consistency: is_auto.then(|| AutoConsistency::new(read_only.clone())),
        caches,
        discovery,
        admission: Admission::new(
            registry.memory().clone(),
            settings.tunables.max_watches_per_caller.clone(),
            settings.tunables.max_forwarded_per_caller.clone(),
        ),
        forwarder: Forwarder::new(
            upstream.clone(),
            registry.clone(),
            authorizer.clone(),
            topology.clone(),
            scalings,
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
        registry.clone(),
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
