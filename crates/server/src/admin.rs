//! informerd's own pages, under `/informerd/`.

mod metrics;
mod page;
mod state;
mod status;
mod summary;
mod verify;

pub(crate) use self::state::AdminState;
pub use self::{
    status::Status,
    summary::Table,
    verify::{VERIFY_PATH, Verified, VerifyResult},
};

use crate::{
    auth::{Authorization, Caller, check_origin},
    request::{ApiError, LIVEZ_PATH, READYZ_PATH, RequestInfo, Response},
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
use tower::ServiceExt;

pub const STATUS_PATH: &str = "/informerd/status";

pub(crate) struct Admin {
    state: Arc<AdminState>,
    router: Router,
}

/// Marks a request whose caller may know which types are cached, and what is wrong with them.
#[derive(Clone, Copy)]
struct MaySeeCaches;

impl Admin {
    pub(crate) fn new(state: AdminState) -> Self {
        let state = Arc::new(state);
        let router = probes_and_metrics()
            .route(STATUS_PATH, get(status))
            .route(VERIFY_PATH, post(verify))
            .route("/informerd/", get(page))
            .route("/informerd", get(Redirect::permanent("/informerd/")))
            .with_state(state.clone());
        Self { state, router }
    }

    /// The routes that `--admin-listen` serves, to anyone.
    pub(crate) fn open_routes(&self) -> Router {
        probes_and_metrics().with_state(self.state.clone())
    }

    pub(crate) async fn respond(&self, info: &RequestInfo, caller: Option<&Caller>) -> Response {
        let mut request = Request::from_parts(info.head.clone(), Body::empty());
        match self.authorize(info, caller).await {
            Ok(Some(mark)) => _ = request.extensions_mut().insert(mark),
            Ok(None) => {}
            Err(error) => return error.into_response(),
        }
        let Ok(mut response) = self.router.clone().oneshot(request).await;
        for (name, value) in [
            (header::CONTENT_SECURITY_POLICY, page::POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
        ] {
            response
                .headers_mut()
                .insert(name, HeaderValue::from_static(value));
        }
        response
    }

    /// The probes are open to all. Any other page takes the right to get its path, or to post to it.
    async fn authorize(
        &self,
        info: &RequestInfo,
        caller: Option<&Caller>,
    ) -> Result<Option<MaySeeCaches>, ApiError> {
        let Some(authorizer) = &self.state.authorizer else {
            return check_origin(info).map(|()| Some(MaySeeCaches));
        };
        let may = async |caller, verb, path| {
            authorizer.upstream_checks_callers().await.is_ok()
                && matches!(
                    authorizer.authorize_page(caller, verb, path).await,
                    Authorization::Allowed(_)
                )
        };
        let verb = match info.head.uri.path() {
            VERIFY_PATH => "post",
            _ => "get",
        };
        match (info.head.uri.path(), caller) {
            (READYZ_PATH, Some(caller)) if !caller.is_anonymous() => {
                Ok(may(caller, verb, STATUS_PATH).await.then_some(MaySeeCaches))
            }
            _ if info.is_probe() => Ok(None),
            (path, Some(caller)) if may(caller, verb, path).await => Ok(Some(MaySeeCaches)),
            _ => Err(ApiError::forbidden(format_args!(
                "this page needs the right to {verb} its path, as a non-resource URL"
            ))),
        }
    }
}

fn probes_and_metrics() -> Router<Arc<AdminState>> {
    let not_found =
        async || ApiError::new(StatusCode::NOT_FOUND, "there is no such page").into_response();
    Router::new()
        .route(LIVEZ_PATH, get("ok\n"))
        .route(READYZ_PATH, get(readyz))
        .route("/informerd/metrics", get(metrics))
        .fallback(not_found)
}

async fn readyz(
    State(state): State<Arc<AdminState>>,
    mark: Option<Extension<MaySeeCaches>>,
) -> Response {
    let Readiness { ready, notes } = state.readiness(mark.is_some()).await;
    let (code, summary) = match ready {
        _ if state.connections.is_draining() => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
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
    let text = metrics::render(&state)
        .await
        .expect("the names are constants");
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

async fn page(State(state): State<Arc<AdminState>>) -> Html<String> {
    Html(page::render(&Status::of(&state).await).into())
}
