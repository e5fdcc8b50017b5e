//! The queries over HTTP. A route only parses its parameters and writes the answer.

use super::{
    answer::{Answer, CHANGES_PATH, DIFF_PATH, SEARCH_PATH, TREE_PATH},
    error::QueryError,
    parameters::QueryParameters,
    question::{Changes, Search, Subject, Tree},
    service::{Answered, Asker, QueryService},
};
use crate::{
    counted::counted,
    frame::HTML,
    request::{ApiError, Response, mark_stale},
};
use axum::{Extension, Router, body::Body, extract::State, response::IntoResponse, routing::get};
use futures_util::StreamExt;
use http::{HeaderValue, header};
use informerd_task::run_blocking;
use informerd_wire::Encoding;
use maud::Markup;
use serde::Serialize;
use std::{convert::Infallible, sync::Arc};

type Service = State<Arc<QueryService>>;

const CHANGES_PARAMETERS: [&str; 8] = [
    "since",
    "until",
    "namespace",
    "types",
    "type",
    "name",
    "fold",
    "limit",
];

/// These routes take the right to list each type, which the service checks.
pub(crate) fn is_query(service: &QueryService, path: &str) -> bool {
    matches!(path, SEARCH_PATH | TREE_PATH | CHANGES_PATH | DIFF_PATH)
        || service.extension.has_route(path)
}

pub(crate) fn routes(service: Arc<QueryService>) -> Router {
    Router::new()
        .route(SEARCH_PATH, get(search))
        .route(TREE_PATH, get(tree))
        .route(CHANGES_PATH, get(changes))
        .route(DIFF_PATH, get(diff))
        .with_state(service.clone())
        .merge(service.extension.routes(service.clone()))
}

async fn search(
    State(service): Service,
    Extension(asker): Extension<Asker>,
) -> Result<Response, QueryError> {
    let known = ["q", "namespace", "types", "limit"];
    let parameters = asker.parameters(&known)?;
    let question = Search {
        text: parameters.required("q")?,
        namespace: parameters.optional("namespace")?,
        types: parameters.optional("types")?.unwrap_or_default(),
        limit: parameters.optional("limit")?.unwrap_or_default(),
    };
    Ok(service
        .respond(&asker, service.search(&asker, question).await?)
        .await)
}

async fn tree(
    State(service): Service,
    Extension(asker): Extension<Asker>,
) -> Result<Response, QueryError> {
    let known = ["type", "namespace", "name"];
    let parameters = asker.parameters(&known)?;
    let question = Tree {
        resource: parameters.required("type")?,
        name: parameters.required("name")?,
        namespace: parameters.optional("namespace")?,
    };
    Ok(service
        .respond(&asker, service.tree(&asker, question).await?)
        .await)
}

async fn changes(
    State(service): Service,
    Extension(asker): Extension<Asker>,
) -> Result<Response, QueryError> {
    let known = [&CHANGES_PARAMETERS[..], &["manager", "watch"]].concat();
    let parameters = asker.parameters(&known)?;
    let question = question_of_changes(&parameters)?;
    if parameters.flag("watch")? {
        let lines = service.watch_changes(asker.clone(), question).await?;
        let content_type = [(header::CONTENT_TYPE, "application/jsonl")];
        return Ok((
            content_type,
            Body::from_stream(lines.map(Ok::<_, Infallible>)),
        )
            .into_response());
    }
    Ok(service
        .respond(&asker, service.changes(&asker, question).await?)
        .await)
}

async fn diff(
    State(service): Service,
    Extension(asker): Extension<Asker>,
) -> Result<Response, QueryError> {
    let parameters = asker.parameters(&CHANGES_PARAMETERS)?;
    let question = question_of_changes(&parameters)?;
    Ok(service
        .respond(&asker, service.diff(&asker, question).await?)
        .await)
}

fn question_of_changes(parameters: &QueryParameters<'_>) -> Result<Changes, QueryError> {
    let subject = match (parameters.optional("type")?, parameters.optional("types")?) {
        (None, types) => Subject::Types(types.unwrap_or_default(), parameters.optional("name")?),
        (Some(root), None) => Subject::Family(root, parameters.required("name")?),
        (Some(_), Some(_)) => {
            return Err(ApiError::bad_request(
                "type is for one object and all that it owns, so it takes no types",
            )
            .into());
        }
    };
    Ok(Changes {
        namespace: parameters.optional("namespace")?,
        subject,
        manager: parameters.optional("manager")?,
        fold: parameters.flag("fold")?,
        limit: parameters.optional("limit")?.unwrap_or_default(),
        since: parameters.optional("since")?,
        until: parameters.optional("until")?,
    })
}

impl QueryService {
    /// The answer as JSON.
    pub async fn respond<T: Serialize + Send + 'static>(
        &self,
        asker: &Asker,
        answered: Answered<T>,
    ) -> Response {
        let pretty = asker.info.wants_pretty();
        let write = move |answer: &Answer<T>| {
            let json = match pretty {
                true => serde_json::to_vec_pretty(answer),
                false => serde_json::to_vec(answer),
            };
            let mut json = json.expect("its keys are strings");
            json.push(b'\n');
            json
        };
        let content_type = HeaderValue::from_static(Encoding::Json.media_type());
        self.respond_as(content_type, answered, write).await
    }

    /// The answer as the web page that `render` makes of it.
    pub async fn respond_with_page<T: Send + 'static>(
        &self,
        answered: Answered<T>,
        render: impl FnOnce(&Answer<T>) -> Markup + Send + 'static,
    ) -> Response {
        let write = |answer: &Answer<T>| render(answer).into_string().into_bytes();
        self.respond_as(HTML, answered, write).await
    }

    async fn respond_as<T: Send + 'static>(
        &self,
        content_type: HeaderValue,
        answered: Answered<T>,
        write: impl FnOnce(&Answer<T>) -> Vec<u8> + Send + 'static,
    ) -> Response {
        let (memory, stale) = (self.caches.registry.memory().clone(), answered.stale());
        let body = run_blocking(move || {
            let bytes = write(&answered.answer);
            drop(answered);
            counted(bytes, &memory)
        });
        let mut response = ([(header::CONTENT_TYPE, content_type)], body.await).into_response();
        if let Some(age) = stale {
            mark_stale(&mut response, age);
        }
        response
    }
}
