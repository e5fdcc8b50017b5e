//! Wires the server together. This is the only file that names all its parts.
//!
//! ```text
//! transport → Parse → Observe → Authenticate ┬ /informerd/* → Admin (an axum Router)
//!                                            └ the rest     → Authorize → Dispatcher
//! ```

use crate::{
    admin::{Admin, AdminState},
    admission::Admission,
    auth::{Authenticator, Authorizer, Credentials, SharedModeGuard, UserNames},
    discovery::DiscoveryCache,
    dispatch::Dispatcher,
    forward::Forwarder,
    middleware::{
        AccessLog, Authenticate, Authenticated, Authorize, Mode, Next, Observe, Observers, Parse,
        Reply,
    },
    pressure,
    read::{CacheService, GzipCache},
    request::{ConnectionInfo, StallLimit},
    settings::Settings,
    stats::RequestStats,
    transport::{self, ClientChain, Connections, Listeners},
};
use futures_util::FutureExt;
use informerd_cacher::Registry;
use informerd_task::{RESTART_PAUSE, supervise};
use informerd_topology::Topology;
use informerd_upstream::Upstream;
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tower::{ServiceBuilder, service_fn};

/// The cluster that is served, and its caches.
pub struct Cluster {
    pub upstream: Upstream,
    pub registry: Arc<Registry>,
    pub topology: Option<Arc<Topology>>,
}

/// Serves connections on `threads` until `shutdown`, then ends the watches and lets other requests
/// finish. The runtime that calls this only accepts connections and serves the admin listener.
pub async fn serve(
    cluster: Cluster,
    settings: Settings,
    listeners: Listeners,
    threads: &[Handle],
    shutdown: impl Future<Output = ()>,
) {
    let Cluster {
        upstream,
        registry,
        topology,
    } = &cluster;
    let memory = registry.memory().clone();
    let stall_limit = StallLimit {
        timeout: settings.stall_timeout,
        memory: memory.clone(),
    };
    let connections = Arc::new(Connections::new(settings.max_connections, stall_limit));
    let discovery = Arc::new(DiscoveryCache::new(
        upstream.clone(),
        registry.clone(),
        settings.gzip,
    ));
    let gzip_cache = Arc::new(GzipCache::new(
        memory.clone(),
        registry.limits().memory_limit,
    ));
    let relieve = {
        let gzip_cache = gzip_cache.clone();
        let (discovery, connections) = (discovery.clone(), connections.clone());
        move || {
            pressure::relieve(
                memory.clone(),
                discovery.clone(),
                gzip_cache.clone(),
                connections.clone(),
            )
        }
    };
    let _relieving = AbortOnDropHandle::new(tokio::spawn(supervise(
        "memory pressure",
        RESTART_PAUSE,
        relieve,
    )));
    let stats = Arc::new(RequestStats::new());
    let authenticator = settings
        .caller_auth
        .map(|_| Arc::new(Authenticator::new(upstream.clone())));
    let authorizer = settings
        .caller_auth
        .map(|auth| Arc::new(Authorizer::new(upstream, registry.clone(), auth)));

    let admin = Arc::new(Admin::new(AdminState {
        upstream: upstream.clone(),
        registry: registry.clone(),
        stats: stats.clone(),
        connections: connections.clone(),
        authorizer: authorizer.clone(),
        has_protobuf: settings.protobuf,
        dropped_log_lines: settings.dropped_log_lines.clone(),
    }));
    let open_routes = admin.open_routes();
    let routes = route(
        admin,
        api(
            &cluster,
            &settings,
            discovery,
            gzip_cache,
            authorizer.clone(),
        ),
    );
    let observers = Arc::new(Observers {
        stats,
        access_log: settings.access_log.then(|| AccessLog {
            users: authorizer
                .map(|authorizer| (authorizer, Arc::new(UserNames::new(upstream.clone())))),
        }),
        registry: registry.clone(),
    });

    let has_topology = topology.is_some();
    let for_connection = move |connection: Arc<ConnectionInfo>, chain: Option<ClientChain>| {
        let credentials = Arc::new(Credentials::new(chain));
        ServiceBuilder::new()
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
            .service(routes.clone())
    };
    transport::serve(
        listeners,
        connections,
        threads,
        for_connection,
        open_routes,
        shutdown,
    )
    .await;
}

/// Sends informerd's own pages to `admin`, and all other requests to `api`.
fn route(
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
            Ok(Reply::new(
                None,
                admin.respond(&info, caller.as_ref()).await,
            ))
        }
        .boxed()
    })
}

/// The service for the Kubernetes API.
fn api(
    cluster: &Cluster,
    settings: &Settings,
    discovery: Arc<DiscoveryCache>,
    gzip_cache: Arc<GzipCache>,
    authorizer: Option<Arc<Authorizer>>,
) -> impl Next<Authenticated> + Sync + use<> {
    let Cluster {
        upstream,
        registry,
        topology,
    } = cluster;
    let dispatcher = Arc::new(Dispatcher {
        caches: CacheService {
            registry: registry.clone(),
            topology: topology.clone(),
            consistency: settings.consistency,
            has_protobuf: settings.protobuf,
            gzip: settings.gzip,
            gzip_cache,
        },
        discovery,
        admission: Admission::new(
            registry.memory().clone(),
            settings.max_watches_per_caller,
            settings.max_forwarded_per_caller,
        ),
        forwarder: Forwarder::new(
            upstream.clone(),
            registry.clone(),
            authorizer.clone(),
            settings.max_forwarded_lists,
        ),
    });
    let dispatch = service_fn(move |request| {
        let dispatcher = dispatcher.clone();
        async move { Ok(dispatcher.dispatch(request).await) }.boxed()
    });
    let mode = match authorizer {
        Some(authorizer) => Mode::Caller(authorizer),
        None => Mode::Shared(SharedModeGuard {
            registry: registry.clone(),
            allow_writes: settings.allow_writes,
            allow_secrets: settings.allow_secrets,
        }),
    };
    Authorize::new(dispatch, mode, registry.clone(), upstream.clone())
}
