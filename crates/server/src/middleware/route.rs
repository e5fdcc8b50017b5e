use crate::{
    admin::{CONTEXTS_PATH, PAGE_PATH, STATUS_PATH},
    auth::check_origin,
    lazy::Lazy,
    prefix::{Prefixed, check_prefix_not_dropped, cluster_prefix},
    request::{
        ApiError, ConnectionInfo, LIVEZ_PATH, METRICS_PATH, Outcome, READYZ_PATH, bad_gateway,
    },
    stats::CountedBody,
    transport::ClientChain,
};
use axum::{Router, body::Body};
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use informerd_upstream::KubeContext;
use informerd_wire::did_you_mean;
use std::{
    convert::Infallible,
    future::ready,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::Duration,
};
use tokio::time::timeout;
use tower::ServiceExt;

pub(crate) type ResponseFuture = BoxFuture<'static, Result<Response<CountedBody>, Infallible>>;

/// Makes all the later layers of one cluster, for one connection.
pub(crate) type MakeStack =
    Box<dyn Fn(Arc<ConnectionInfo>, Option<ClientChain>) -> Stack + Send + Sync>;
pub(crate) type Stack = Box<dyn Fn(Request<Body>) -> ResponseFuture + Send + Sync>;

/// How long a status waits for the current context to start, before it shows only the list of contexts.
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

/// Hands each request of one connection to the cluster that its path names, and starts that cluster
/// if need be.
#[derive(Clone)]
pub(crate) struct Route(Arc<Inner>);

struct Inner {
    routes: Arc<Routes>,
    connection: Arc<ConnectionInfo>,
    chain: Option<ClientChain>,
    /// This connection's stack for each cluster, by [`Target::index`]. A stack remembers what its
    /// caller may do, so clusters share none.
    stacks: Box<[OnceLock<Stack>]>,
}

pub(crate) struct Routes {
    /// The current context. Under `--contexts` a kubeconfig need not have one.
    pub(crate) root: Option<Target>,
    /// Empty without `--contexts`. Paths under `/clusters/` are then upstream's own.
    pub(crate) prefixed: Vec<Target>,
    /// The pages about the whole process, which need no cluster.
    pub(crate) process_pages: Router,
    /// A caller who is not known yet may learn nothing about the contexts.
    pub(crate) has_callers: bool,
    /// Clients have been given a kubeconfig in which each server has a prefix.
    pub(crate) has_kubeconfig: bool,
}

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) context: Arc<KubeContext>,
    /// The context's place among all that are served.
    pub(crate) index: usize,
    pub(crate) cluster: Arc<Lazy<MakeStack>>,
}

impl Route {
    pub(crate) fn new(
        routes: Arc<Routes>,
        connection: Arc<ConnectionInfo>,
        chain: Option<ClientChain>,
    ) -> Self {
        let contexts = routes.prefixed.len() + 1;
        Self(Arc::new(Inner {
            routes,
            connection,
            chain,
            stacks: (0..contexts).map(|_| OnceLock::new()).collect(),
        }))
    }

    /// Returns `None` until the cluster has started.
    fn stack(&self, target: &Target) -> Option<&Stack> {
        let Inner {
            connection,
            chain,
            stacks,
            ..
        } = &*self.0;
        let make = target.cluster.get()?;
        Some(stacks[target.index].get_or_init(|| make(connection.clone(), chain.clone())))
    }

    fn call_root(&self, request: Request<Body>) -> Result<ResponseFuture, ApiError> {
        let routes = &self.0.routes;
        if routes.has_kubeconfig {
            check_prefix_not_dropped(request.headers())?;
        }
        if let Some(stack) = routes.root.as_ref().and_then(|root| self.stack(root)) {
            return Ok(stack(request));
        }
        let request = self.admit(request)?;
        match (request.uri().path(), &routes.root, routes.has_callers) {
            (LIVEZ_PATH | READYZ_PATH, ..)
            | (CONTEXTS_PATH | METRICS_PATH, _, false)
            | (STATUS_PATH | PAGE_PATH, None, false) => Ok(self.process_page(request)),
            (STATUS_PATH | PAGE_PATH, Some(root), false) => Ok(self.status(root, request)),
            (_, Some(root), _) => Ok(self.start_and_call(root, request)),
            (_, None, _) => Err(not_found(
                "the kubeconfig has no current context, so each path must begin with /clusters/NAME",
            )),
        }
    }

    fn call_prefixed(&self, mut request: Request<Body>) -> Result<ResponseFuture, ApiError> {
        let routes = &self.0.routes;
        let path = Prefixed::parse(request.uri().path()).expect("the caller has checked");
        let Some((index, rest)) = path.find(routes.names()) else {
            let error = routes.unknown_context(path.segment());
            return self.admit(request).and(Err(error));
        };
        let target = &routes.prefixed[index];
        *request.uri_mut() = with_path(request.uri(), rest);
        let response = match self.stack(target) {
            Some(stack) => stack(request),
            None => self.start_and_call(target, self.admit(request)?),
        };
        let this = self.clone();
        let response = response.map_ok(move |it| this.0.routes.prefix_location(it, index));
        Ok(response.boxed())
    }

    /// Guards what happens before a cluster's own guards. Another site's page must not start a login.
    fn admit(&self, request: Request<Body>) -> Result<Request<Body>, ApiError> {
        let (head, body) = request.into_parts();
        if !self.0.routes.has_callers {
            check_origin(&head, &self.0.connection)?;
        }
        Ok(Request::from_parts(head, body))
    }

    fn process_page(&self, request: Request<Body>) -> ResponseFuture {
        let page = self.0.routes.process_pages.clone().oneshot(request);
        page.map_ok(|page| page.map(CountedBody::from)).boxed()
    }

    /// The root's status tells of all contexts, so the root's own login must not hold it up.
    fn status(&self, root: &Target, request: Request<Body>) -> ResponseFuture {
        let (this, root) = (self.clone(), root.clone());
        Box::pin(async move {
            let _ = timeout(STATUS_TIMEOUT, root.cluster.start()).await;
            match this.stack(&root) {
                Some(stack) => stack(request).await,
                None => this.process_page(request).await,
            }
        })
    }

    fn start_and_call(&self, target: &Target, request: Request<Body>) -> ResponseFuture {
        let (this, target) = (self.clone(), target.clone());
        Box::pin(async move {
            let KubeContext { name, server, .. } = &*target.context;
            let message = match target.cluster.start().await {
                Ok(()) => return this.stack(&target).expect("it has started")(request).await,
                Err(_) if this.0.routes.has_callers => {
                    "can't start to serve this context; its log has the cause".to_owned()
                }
                Err(cause) => {
                    format!("can't start to serve the context {name:?} at {server}: {cause}")
                }
            };
            let mut response = bad_gateway(request.uri().path(), &message);
            Outcome::Refused.mark(&mut response);
            Ok(response.map(CountedBody::from))
        })
    }
}

impl tower::Service<Request<Body>> for Route {
    type Response = Response<CountedBody>;
    type Error = Infallible;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> ResponseFuture {
        let has_prefixes = !self.0.routes.prefixed.is_empty();
        match has_prefixes && Prefixed::parse(request.uri().path()).is_some() {
            true => self.call_prefixed(request),
            false => self.call_root(request),
        }
        .unwrap_or_else(refuse)
    }
}

impl Routes {
    fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.prefixed.iter().map(|it| &*it.context.name)
    }

    fn unknown_context(&self, name: &str) -> ApiError {
        let hint = did_you_mean(name, self.names().filter(|_| !self.has_callers));
        not_found(format_args!("--contexts has no context {name:.200?}{hint}"))
    }

    /// A redirect to a path, such as that of a newer OpenAPI document, would lead to the root's
    /// cluster. `index` is the place in `prefixed` of the context that has answered.
    fn prefix_location<B>(&self, mut response: Response<B>, index: usize) -> Response<B> {
        if let Some(location) = response.headers_mut().get_mut(header::LOCATION)
            && location.as_bytes().starts_with(b"/")
            && !location.as_bytes().starts_with(b"//")
        {
            let prefix = cluster_prefix(&self.prefixed[index].context.name, self.names());
            let prefixed = [prefix.as_bytes(), location.as_bytes()].concat();
            *location = HeaderValue::try_from(prefixed).expect("the prefix is printable");
        }
        response
    }
}

fn not_found(message: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, message)
}

pub(super) fn refuse(error: ApiError) -> ResponseFuture {
    ready(Ok(error.into_refusal().map(CountedBody::from))).boxed()
}

/// `path` must be a part of the URI's own path.
fn with_path(uri: &Uri, path: &str) -> Uri {
    let mut target = if path.is_empty() { "/" } else { path }.to_owned();
    target.extend(uri.query().into_iter().flat_map(|query| ["?", query]));
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(target.try_into().expect("it was valid with the prefix"));
    Uri::from_parts(parts).expect("only the path is new")
}
