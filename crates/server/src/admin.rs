//! informerd's own pages, under `/informerd/`.

mod contexts;
mod metrics;
mod page;
mod size;
mod state;
mod status;
mod summary;
mod tables;
mod verify;

pub(crate) use self::state::{
    AdminState, ContextList, ProcessState, Running, Served, ServedContext,
};
pub use self::{
    contexts::{CONTEXTS_PATH, ContextInfo, Contexts},
    status::Status,
    tables::Table,
    verify::{VERIFY_PATH, Verified, VerifyResult},
};

use crate::{
    auth::{Caller, check_origin},
    frame::{self, Frame},
    prefix::PrefixSegments,
    query::{self, Asker, QueryService},
    request::{ApiError, LIVEZ_PATH, METRICS_PATH, Outcome, READYZ_PATH, RequestInfo, Response},
};
use axum::{
    Extension, Router,
    body::Body,
    extract::State,
    response::{Html, IntoResponse, Redirect},
    routing::{get, post},
};
use futures_util::stream;
use http::{HeaderValue, Request, StatusCode, header};
use informerd_cacher::Readiness;
use informerd_wire::Encoding;
use serde::Serialize;
use std::sync::Arc;
use tokio_util::task::AbortOnDropHandle;
use tower::{ServiceExt, util::MapResponseLayer};

pub const STATUS_PATH: &str = "/informerd/status";
pub(crate) const PAGE_PATH: &str = "/informerd/";

pub(crate) struct Admin {
    state: Arc<AdminState>,
    queries: Arc<QueryService>,
    router: Router,
}

/// Marks a request whose caller may know which types are cached, and what is wrong with them.
#[derive(Clone, Copy)]
struct MaySeeCaches;

impl Admin {
    pub(crate) fn new(state: Arc<AdminState>, queries: Arc<QueryService>) -> Self {
        let tabs = queries.extension.tabs();
        let page = async |State(state): State<Arc<AdminState>>,
                          prefix: Option<Extension<PrefixSegments>>| {
            let prefix = prefix.map(|it| it.0).unwrap_or_default();
            Html(page::render(&Status::of(&state).await, tabs, prefix).into_string())
        };
        let router = Router::new()
            .route(LIVEZ_PATH, get("ok\n"))
            .route(READYZ_PATH, get(readyz))
            .route(METRICS_PATH, get(metrics))
            .route(STATUS_PATH, get(status))
            .route(VERIFY_PATH, post(verify))
            .route(PAGE_PATH, get(page))
            .route("/informerd", get(Redirect::permanent(PAGE_PATH)))
            .merge(state.contexts.clone().map(context_list).unwrap_or_default())
            .fallback(not_found)
            .with_state(state.clone())
            .merge(query::routes(queries.clone()));
        Self {
            state,
            queries,
            router,
        }
    }

    /// Only a request that asks a query has an outcome, and so counts in the metrics.
    pub(crate) async fn respond(
        &self,
        info: &Arc<RequestInfo>,
        caller: Option<&Caller>,
    ) -> (Option<Outcome>, Response) {
        let asker = Asker::new(info.clone(), caller.cloned());
        // A query also counts if it is refused before it reaches the service.
        if query::is_query(&self.queries, info.head.uri.path()) {
            asker.note_query();
        }
        let path = info.head.uri.path();
        let response = match self.authorize(info, caller).await {
            // The past has no status, so its first page stands in.
            Ok(_) if info.at.is_some() && path == PAGE_PATH => {
                match self.queries.extension.tabs().first() {
                    Some(first) => Redirect::to(&first.href).into_response(),
                    None => not_found().await,
                }
            }
            Ok(_)
                if info.at.is_some()
                    && !query::is_query(&self.queries, path)
                    && path != CONTEXTS_PATH =>
            {
                not_found().await
            }
            Ok(mark) => {
                let mut request = Request::from_parts(info.head.clone(), Body::empty());
                request.extensions_mut().insert(asker.clone());
                if let Some(mark) = mark {
                    request.extensions_mut().insert(mark);
                }
                let Ok(response) = self.router.clone().oneshot(request).await;
                with_page_headers(response)
            }
            Err(error) if path == PAGE_PATH => {
                with_page_headers(page::refusal(error, self.queries.extension.tabs()))
            }
            Err(error) if self.queries.extension.has_page(path) => {
                let bare = |explanation: &_| Frame::default().around(explanation);
                with_page_headers(frame::error_page(error, bare))
            }
            Err(error) => error.into_response(),
        };
        (asker.outcome(&response), response)
    }

    /// The probes are open to all, and the queries review their callers themselves. Any other page
    /// takes the right to get its path, or to post to it.
    async fn authorize(
        &self,
        info: &RequestInfo,
        caller: Option<&Caller>,
    ) -> Result<Option<MaySeeCaches>, ApiError> {
        let Some(authorizer) = &self.state.authorizer else {
            return check_origin(&info.head, &info.connection).map(|()| Some(MaySeeCaches));
        };
        let may = async |caller, verb, path| {
            let checked = authorizer.upstream_checks_callers().await;
            checked.map_err(ApiError::unavailable)?;
            authorizer.may_use_path(caller, verb, path).await
        };
        let verb = match info.head.uri.path() {
            VERIFY_PATH => "post",
            _ => "get",
        };
        match (info.head.uri.path(), caller) {
            (READYZ_PATH, Some(caller)) if !caller.is_anonymous() => {
                let may_see = may(caller, verb, STATUS_PATH).await.unwrap_or(false);
                Ok(may_see.then_some(MaySeeCaches))
            }
            (path, _) if info.is_probe() || query::is_query(&self.queries, path) => Ok(None),
            (path, Some(caller)) if may(caller, verb, path).await? => Ok(Some(MaySeeCaches)),
            _ => Err(ApiError::forbidden(format_args!(
                "this page needs the right to {verb} its path, as a non-resource URL"
            ))),
        }
    }
}

const NOT_ON_ADMIN_PORT: &str =
    "there is no such page here; --admin-listen has only the probes and the metrics";

/// The routes that `--admin-listen` serves, to anyone. They start no cluster.
pub(crate) fn open_routes(contexts: Arc<ContextList>) -> Router {
    let hint = format!("the metrics are at {METRICS_PATH}");
    let hint = async || ApiError::new(StatusCode::NOT_FOUND, hint).into_response();
    Router::new()
        .route(LIVEZ_PATH, get("ok\n"))
        .route(READYZ_PATH, get(root_readyz))
        .route(METRICS_PATH, get(root_metrics))
        .route("/metrics", get(hint))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, NOT_ON_ADMIN_PORT).into_response())
        .with_state(contexts)
}

/// The root's pages while no cluster is running there.
pub(crate) fn process_pages(contexts: Arc<ContextList>) -> Router {
    let status = async |State(contexts): State<Arc<ContextList>>| {
        json_response(to_json(&Status::of_contexts(&contexts)).into())
    };
    let page = async |State(contexts): State<Arc<ContextList>>| {
        let status = Status::of_contexts(&contexts);
        Html(page::render(&status, Vec::new(), PrefixSegments::default()).into_string())
    };
    Router::new()
        .route(STATUS_PATH, get(status))
        .route(PAGE_PATH, get(page))
        .with_state(contexts.clone())
        .merge(context_list(contexts.clone()))
        .merge(open_routes(contexts))
        .layer(MapResponseLayer::new(with_page_headers))
}

fn with_page_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, frame::POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn context_list<S>(contexts: Arc<ContextList>) -> Router<S> {
    let list = async |State(contexts): State<Arc<ContextList>>| {
        json_response(to_json(&Contexts::of(&contexts)).into())
    };
    Router::new()
        .route(CONTEXTS_PATH, get(list))
        .with_state(contexts)
}

async fn not_found() -> Response {
    ApiError::new(StatusCode::NOT_FOUND, "there is no such page").into_response()
}

/// A context that waits for its first request has nothing to be ready with.
async fn root_readyz(State(contexts): State<Arc<ContextList>>) -> Response {
    let root = contexts.root();
    match root.as_ref().and_then(|root| root.state()) {
        Some(state) => readyz(State(state), None).await,
        None if root.is_some_and(|root| root.always_runs()) => {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response()
        }
        None => "ok\n".into_response(),
    }
}

async fn root_metrics(State(contexts): State<Arc<ContextList>>) -> Response {
    metrics_response(metrics::of_all(&contexts))
}

async fn readyz(
    State(state): State<Arc<AdminState>>,
    mark: Option<Extension<MaySeeCaches>>,
) -> Response {
    let Readiness { ready, notes } = state.readiness(mark.is_some()).await;
    let (code, summary) = match ready {
        _ if state.process.connections.is_draining() => {
            (StatusCode::SERVICE_UNAVAILABLE, "draining")
        }
        true => (StatusCode::OK, "ok"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready"),
    };
    let lines = [summary]
        .into_iter()
        .chain(notes.iter().map(String::as_str));
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();
    (code, text).into_response()
}

async fn metrics(State(state): State<Arc<AdminState>>) -> Response {
    metrics_response(match &state.contexts {
        Some(contexts) => metrics::of_all(contexts),
        None => metrics::of_cluster(&state),
    })
}

fn metrics_response(text: String) -> Response {
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response()
}

async fn status(State(state): State<Arc<AdminState>>) -> Response {
    json_response(to_json(&Status::of(&state).await).into())
}

/// The head goes out at once, since the comparisons may outlast a client's wait for it. They stop
/// if the client leaves.
async fn verify(State(state): State<Arc<AdminState>>) -> Response {
    let registry = state.registry.clone();
    let task = state.registry.runtime().spawn(async move {
        let caches = registry
            .verify()
            .await
            .into_iter()
            .map(Into::into)
            .collect();
        to_json(&Verified { caches })
    });
    json_response(Body::from_stream(stream::once(AbortOnDropHandle::new(
        task,
    ))))
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("its keys are strings") + "\n"
}

fn json_response(body: Body) -> Response {
    ([(header::CONTENT_TYPE, Encoding::Json.media_type())], body).into_response()
}
