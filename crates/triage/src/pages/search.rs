//! The objects that have a text in their name, a label or an image.

use super::{
    coverage,
    parts::link,
    place::{Page, Place},
};
use axum::response::{Html, IntoResponse, Response};
use informerd_server::{
    Asker, QueryError, QueryService,
    answer::{Answer, MatchedField, SearchItem},
    question::{Limit, Search},
};
use maud::{Markup, html};

pub(super) fn heading(place: &Place) -> Markup {
    let text = place.value("q");
    html! {
        h1 { "Search" }
        (place.form(&html! {
            label.grow {
                "Name, label or image"
                input type="search" name="q" value=(text) required autofocus[text.is_empty()];
            }
            (place.field("namespace", "Namespace", "all"))
            (place.field("types", "Types", "all that are cached"))
        }))
    }
}

pub(super) async fn show(
    service: &QueryService,
    asker: &Asker,
    place: Place,
) -> Result<Response, QueryError> {
    let parameters = Page::Search.parameters(asker)?;
    let Some(text) = parameters.optional("q")? else {
        let page = place.unanswered(&heading(&place), &html! {});
        return Ok(Html(page.into_string()).into_response());
    };
    let question = Search {
        text,
        namespace: parameters.optional("namespace")?,
        types: parameters.optional("types")?.unwrap_or_default(),
        limit: Limit::default(),
    };
    let answered = service.search(asker, question).await?;
    let render = move |it: &_| place.answered(&heading(&place), &content(&place, it));
    Ok(service.respond_with_page(answered, render).await)
}

fn content(place: &Place, answer: &Answer<SearchItem>) -> Markup {
    html! {
        (coverage::warnings(answer))
        @if answer.items.is_empty() {
            p { "Nothing matches in what was read. To search other types, name them above." }
        } @else {
            table.list {
                tr { th { "Object" } th { "Matches" } }
                @for item in &answer.items {
                    tr {
                        td { (link(&item.object, place.value("namespace"))) }
                        td.text {
                            @for it in &item.matches {
                                div {
                                    @match it.field {
                                        MatchedField::Name => span.dim { "name" },
                                        MatchedField::Label => { span.dim { "label " } bdi { (it.value) } },
                                        MatchedField::Image => { span.dim { "image " } bdi { (it.value) } },
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
        @if answer.truncated {
            p.note { "There are more than these " (answer.items.len()) ". Name a namespace or types to see others." }
        }
        (coverage::footnote(answer))
    }
}
