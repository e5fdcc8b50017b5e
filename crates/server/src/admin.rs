//! informerd's own pages, under `/informerd/`.

use crate::{Proxy, Response, refusal::Refusal};
use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::StatusCode;
use informerd_cache::Readiness;
use std::sync::Arc;

pub(crate) fn owns(path: &str) -> bool {
    path == "/informerd" || path.starts_with("/informerd/")
}

pub(crate) fn router(proxy: Arc<Proxy>) -> Router {
    Router::new()
        .route("/informerd/livez", get("ok\n"))
        .route("/informerd/readyz", get(readyz))
        .fallback(async || Refusal::NoSuchPage.into_response())
        .with_state(proxy)
}

async fn readyz(State(proxy): State<Arc<Proxy>>) -> Response {
    let Readiness { ready, notes } = proxy.registry.readiness();
    let (code, verdict) = match ready {
        _ if proxy.draining.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
        true => (StatusCode::OK, "ok"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready"),
    };
    let lines = [verdict]
        .into_iter()
        .chain(notes.iter().map(String::as_str));
    (
        code,
        lines.flat_map(|line| [line, "\n"]).collect::<String>(),
    )
        .into_response()
}
