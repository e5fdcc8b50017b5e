//! Adds the routes to the server. A route only parses its parameters and writes the answer.

use crate::{
    answer::{INSPECT_PATH, PROBLEMS_PATH},
    health::Signs,
    inspect, kind, pages, problems,
};
use axum::{Extension, Router, extract::State, response::Response, routing::get};
use informerd_server::{Asker, QueryError, QueryService, Tab};
use informerd_store::TypeInfo;
use informerd_wire::json::Node;
use jiff::Timestamp;
use std::sync::Arc;

type Service = State<Arc<QueryService>>;

pub struct Triage;

impl informerd_server::Extension for Triage {
    fn routes(&self, service: Arc<QueryService>) -> Router {
        Router::new()
            .route(PROBLEMS_PATH, get(problems))
            .route(INSPECT_PATH, get(inspect))
            .merge(pages::routes())
            .with_state(service)
    }

    fn has_route(&self, path: &str) -> bool {
        matches!(path, PROBLEMS_PATH | INSPECT_PATH) || self.has_page(path)
    }

    fn has_page(&self, path: &str) -> bool {
        pages::has(path)
    }

    fn tabs(&self) -> Vec<Tab> {
        pages::tabs()
    }

    fn status(&self, type_info: &TypeInfo, object: &Node<'_>, now: Timestamp) -> String {
        let signs = Signs::of(kind::of_type(type_info), object);
        signs.health(now).in_brief(&signs.summary)
    }
}

async fn problems(
    State(service): Service,
    Extension(asker): Extension<Asker>,
) -> Result<Response, QueryError> {
    let parameters = asker.parameters(&["namespace", "types", "limit"])?;
    let question = problems::Question {
        namespace: parameters.optional("namespace")?,
        types: parameters.optional("types")?.unwrap_or_default(),
        limit: parameters.optional("limit")?.unwrap_or_default(),
    };
    Ok(service
        .respond(
            &asker,
            problems::problems(&service, &asker, question).await?,
        )
        .await)
}

async fn inspect(
    State(service): Service,
    Extension(asker): Extension<Asker>,
) -> Result<Response, QueryError> {
    let parameters = asker.parameters(&["type", "namespace", "name", "since"])?;
    let question = inspect::Question {
        resource: parameters.required("type")?,
        name: parameters.required("name")?,
        namespace: parameters.optional("namespace")?,
        since: parameters.optional("since")?,
    };
    Ok(service
        .respond(&asker, inspect::inspect(&service, &asker, question).await?)
        .await)
}
