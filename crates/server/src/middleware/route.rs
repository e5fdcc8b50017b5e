use crate::{
    admin::{CONTEXTS_PATH, ContextList, PAGE_PATH, STATUS_PATH, Served, ServedContext},
    auth::check_origin,
    lazy::StartError,
    prefix::{PrefixSegments, Prefixed, check_prefix_not_dropped, cluster_prefix},
    request::{
        ApiError, ConnectionInfo, LIVEZ_PATH, METRICS_PATH, Outcome, READYZ_PATH, bad_gateway,
        with_path,
    },
    stats::CountedBody,
    transport::ClientChain,
    visits::{ResponseFuture, Visit},
};
use axum::{Router, body::Body};
use futures_util::{FutureExt, TryFutureExt};
use http::{HeaderValue, Request, Response, StatusCode, header};
use informerd_upstream::KubeContext;
use informerd_wire::did_you_mean;
use parking_lot::Mutex;
use std::{
    convert::Infallible,
    future::ready,
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};
use tokio::{sync::watch, time::timeout};
use tower::ServiceExt;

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
    /// Only a stop of a cluster takes this lock from another thread than the connection's.
    state: Mutex<State>,
}

struct State {
    /// A copy, since all threads would contend for the channel's own.
    served: Arc<Served>,
    changes: watch::Receiver<Arc<Served>>,
    visits: Visits,
}

type Visits = Vec<(Arc<ServedContext>, Visit)>;

pub(crate) struct Routes {
    pub(crate) contexts: Arc<ContextList>,
    /// The pages about the whole process, which need no cluster.
    pub(crate) process_pages: Router,
    /// A caller who is not known yet may learn nothing about the contexts.
    pub(crate) has_callers: bool,
    /// Clients have been given a kubeconfig in which each server has a prefix.
    pub(crate) has_kubeconfig: bool,
}

impl Route {
    pub(crate) fn new(
        routes: Arc<Routes>,
        connection: Arc<ConnectionInfo>,
        chain: Option<ClientChain>,
    ) -> Self {
        let mut changes = routes.contexts.served.subscribe();
        let served = changes.borrow_and_update().clone();
        Self(Arc::new(Inner {
            routes,
            connection,
            chain,
            state: Mutex::new(State {
                served,
                changes,
                visits: Visits::new(),
            }),
        }))
    }

    /// Returns `None` unless the context's cluster is running.
    fn visit<'a>(
        &self,
        visits: &'a mut Visits,
        context: &Arc<ServedContext>,
    ) -> Option<&'a mut Visit> {
        if let Some(at) = visits.iter().position(|(it, _)| Arc::ptr_eq(it, context)) {
            return Some(&mut visits[at].1);
        }
        let (route, visited) = (Arc::downgrade(&self.0), context.clone());
        let evict = move || {
            if let Some(route) = route.upgrade() {
                let visits = &mut route.state.lock().visits;
                visits.retain(|(it, _)| !Arc::ptr_eq(it, &visited));
            }
        };
        let running = context.cluster.running()?;
        let visit = running
            .visits
            .begin(&self.0.connection, self.0.chain.clone(), evict)?;
        visits.push((context.clone(), visit));
        visits.last_mut().map(|(_, visit)| visit)
    }

    /// Gives the request back unless the context's cluster is running.
    fn try_call(
        &self,
        context: &Arc<ServedContext>,
        request: Request<Body>,
    ) -> ControlFlow<ResponseFuture, Request<Body>> {
        match self.visit(&mut self.0.state.lock().visits, context) {
            Some(visit) => Break(visit.call(request)),
            None => Continue(request),
        }
    }

    fn call_root(
        &self,
        state: &mut State,
        request: Request<Body>,
    ) -> Result<ResponseFuture, ApiError> {
        let (routes, root) = (&self.0.routes, state.served.root.as_ref());
        if routes.has_kubeconfig {
            check_prefix_not_dropped(request.headers())?;
        }
        if let Some(visit) = root.and_then(|root| self.visit(&mut state.visits, root)) {
            return Ok(visit.call(request));
        }
        let request = self.admit(request)?;
        match (request.uri().path(), root, routes.has_callers) {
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

    fn call_prefixed(
        &self,
        state: &mut State,
        mut request: Request<Body>,
    ) -> Result<ResponseFuture, ApiError> {
        let served = state.served.clone();
        let path = Prefixed::parse(request.uri().path()).expect("the caller has checked");
        let Some((index, rest)) = path.find(served.names()) else {
            let error = self.0.routes.unknown_context(&served, path.segment());
            return self.admit(request).and(Err(error));
        };
        let context = &served.named[index];
        let segments = (rest == PAGE_PATH).then(|| {
            let prefix = request.uri().path().strip_suffix(rest).unwrap_or_default();
            PrefixSegments(prefix.matches('/').count())
        });
        *request.uri_mut() = with_path(request.uri(), rest);
        if let Some(segments) = segments {
            request.extensions_mut().insert(segments);
        }
        let response = match self.visit(&mut state.visits, context) {
            Some(visit) => visit.call(request),
            None => self.start_and_call(context, self.admit(request)?),
        };
        let response = response.map_ok(move |it| prefix_location(it, &served, index));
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
    fn status(&self, root: &Arc<ServedContext>, request: Request<Body>) -> ResponseFuture {
        let (this, root) = (self.clone(), root.clone());
        Box::pin(async move {
            let _ = timeout(STATUS_TIMEOUT, root.cluster.start()).await;
            match this.try_call(&root, request) {
                Break(response) => response.await,
                Continue(request) => this.process_page(request).await,
            }
        })
    }

    fn start_and_call(
        &self,
        context: &Arc<ServedContext>,
        mut request: Request<Body>,
    ) -> ResponseFuture {
        let (this, mut context) = (self.clone(), context.clone());
        Box::pin(async move {
            let routes = &this.0.routes;
            let cause = loop {
                match context.cluster.start().await {
                    Ok(()) => match this.try_call(&context, request) {
                        Break(response) => return response.await,
                        Continue(unsent) => request = unsent,
                    },
                    Err(StartError::Failed(cause)) => break cause,
                    // It may have been replaced, for another server or user.
                    Err(StartError::Removed) => {
                        let served = routes.contexts.served();
                        let Some(next) = served.all().find(|it| it.name == context.name) else {
                            return refuse(routes.unknown_context(&served, &context.name)).await;
                        };
                        context = next.clone();
                    }
                }
            };
            let KubeContext { name, server, .. } = context.current();
            let message = match routes.has_callers {
                true => "can't start to serve this context; its log has the cause".to_owned(),
                false => format!("can't start to serve the context {name:?} at {server}: {cause}"),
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
        let state = &mut *self.0.state.lock();
        if state.changes.has_changed().unwrap_or_default() {
            state.served = state.changes.borrow_and_update().clone();
        }
        // Without `--contexts`, paths under `/clusters/` are upstream's own.
        let has_prefixes = self.0.routes.contexts.has_prefixes;
        match has_prefixes && Prefixed::parse(request.uri().path()).is_some() {
            true => self.call_prefixed(state, request),
            false => self.call_root(state, request),
        }
        .unwrap_or_else(refuse)
    }
}

impl Routes {
    fn unknown_context(&self, served: &Served, name: &str) -> ApiError {
        let hint = did_you_mean(name, served.names().filter(|_| !self.has_callers));
        not_found(format_args!("--contexts has no context {name:.200?}{hint}"))
    }
}

/// A redirect to a path, such as that of a newer OpenAPI document, would lead to the root's
/// cluster. `index` is the place among the named contexts of the one that has answered.
fn prefix_location<B>(mut response: Response<B>, served: &Served, index: usize) -> Response<B> {
    if let Some(location) = response.headers_mut().get_mut(header::LOCATION)
        && location.as_bytes().starts_with(b"/")
        && !location.as_bytes().starts_with(b"//")
    {
        let prefix = cluster_prefix(&served.named[index].name, served.names());
        let prefixed = [prefix.as_bytes(), location.as_bytes()].concat();
        *location = HeaderValue::try_from(prefixed).expect("the prefix is printable");
    }
    response
}

fn not_found(message: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, message)
}

pub(super) fn refuse(error: ApiError) -> ResponseFuture {
    ready(Ok(error.into_refusal().map(CountedBody::from))).boxed()
}
