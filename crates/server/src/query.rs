//! The queries across types: `/informerd/search`, `/informerd/tree` and `/informerd/changes`.
//!
//! A query settles which types it is about and which of them its caller may list (`access.rs`),
//! takes a snapshot of each (`coverage.rs`), and then looks through those on another thread
//! (`work.rs`). It is never forwarded.

mod access;
pub mod answer;
mod changes;
mod context;
mod coverage;
mod diff;
mod manager;
mod owned_types;
mod parameters;
mod search;
mod tree;
mod work;

pub(crate) use self::context::{QueryRequest, QueryState};

use self::{
    answer::{CHANGES_PATH, SEARCH_PATH, TREE_PATH},
    context::Context,
};
use crate::request::{ApiError, Response};
use axum::{
    Extension, Router,
    extract::State,
    routing::{MethodRouter, get},
};
use std::sync::Arc;

/// These routes take the right to list each type, which they check themselves.
pub(crate) fn is_query(path: &str) -> bool {
    matches!(path, SEARCH_PATH | TREE_PATH | CHANGES_PATH)
}

/// Each request must have a [`QueryRequest`] among its extensions.
pub(crate) fn routes(state: QueryState) -> Router {
    Router::new()
        .route(SEARCH_PATH, route(search::answer))
        .route(TREE_PATH, route(tree::answer))
        .route(CHANGES_PATH, route(changes::answer))
        .with_state(Arc::new(state))
}

fn route<F>(answer: fn(Context) -> F) -> MethodRouter<Arc<QueryState>>
where
    F: Future<Output = Result<Response, ApiError>> + Send + 'static,
{
    get(async move |State(state), Extension(request)| {
        let response = answer(Context { state, request }).await;
        response.unwrap_or_else(ApiError::into_response)
    })
}
