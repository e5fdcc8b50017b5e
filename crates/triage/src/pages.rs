//! The web pages under `/informerd/page/`. Each asks the query service as its visitor, so it has
//! the same guards as the JSON.

mod changes;
mod coverage;
mod histogram;
mod object;
mod parts;
mod place;
mod problems;
mod search;
mod time;
mod timeline;

use self::{
    place::{Page, Place},
    time::Time,
};
use axum::{
    Extension, Router,
    extract::State,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use informerd_server::{Asker, QueryError, QueryService, Tab};
use jiff::Timestamp;
use std::sync::Arc;

type Service = State<Arc<QueryService>>;

const FOLDER: &str = "/informerd/page/";
/// Takes the form that asks for another moment, since a form can't put its value in a path.
const MOMENT: &str = "moment";

pub(crate) fn routes() -> Router<Arc<QueryService>> {
    let router = Router::new().route(&format!("{FOLDER}{MOMENT}"), get(moment));
    Page::ALL.into_iter().fold(router, |router, page| {
        let show = move |service, asker| show(page, service, asker);
        router.route(&format!("{FOLDER}{}", page.file()), get(show))
    })
}

pub(crate) fn has(path: &str) -> bool {
    path.strip_prefix(FOLDER)
        .is_some_and(|file| file == MOMENT || file.parse::<Page>().is_ok())
}

/// The tabs as the status page has them.
pub(crate) fn tabs() -> Vec<Tab> {
    let tab = |page: Page| Tab {
        name: page.title(),
        href: format!("page/{}", page.file()),
        is_current: false,
    };
    Page::TABS.map(tab).into()
}

async fn show(page: Page, State(service): Service, Extension(asker): Extension<Asker>) -> Response {
    let place = Place::new(page, &service, &asker);
    let (heading, shown) = match page {
        Page::Problems => (
            problems::heading(&place),
            problems::show(&service, &asker, place.clone()).await,
        ),
        Page::Changes => (
            timeline::heading(&place),
            timeline::show(&service, &asker, place.clone()).await,
        ),
        Page::Search => (
            search::heading(&place),
            search::show(&service, &asker, place.clone()).await,
        ),
        Page::Object => (
            object::heading(&place),
            object::show(&service, &asker, place.clone()).await,
        ),
    };
    // The heading has the form, with which the visitor can mend the question.
    shown.unwrap_or_else(|error| error.into_page(|it| place.unanswered(&heading, it)))
}

async fn moment(State(service): Service, Extension(asker): Extension<Asker>) -> Response {
    let place = Place::new(Page::Problems, &service, &asker);
    let target = || {
        let parameters = asker.parameters(&["at", "page", "query"])?;
        let time = parameters.required::<Time>("at")?.before(Timestamp::now());
        let query: String = parameters.optional("query")?.unwrap_or_default();
        let pairs = form_urlencoded::parse(query.as_bytes());
        let href = place::href(parameters.required("page")?, pairs);
        Ok::<_, QueryError>(place.at_moment(time, &href))
    };
    match target() {
        Ok(target) => Redirect::to(&target).into_response(),
        Err(error) => error.into_page(|it| place.unanswered(&maud::html! {}, it)),
    }
}
