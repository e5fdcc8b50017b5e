//! What is unhealthy, the worst first.

use super::{
    coverage,
    parts::{cause, count, link_to_finding, since, state},
    place::{Page, Place},
};
use crate::{
    answer::Problem,
    problems::{Question, problems},
};
use axum::response::Response;
use informerd_server::{Asker, QueryError, QueryService, answer::Answer};
use maud::{Markup, html};

pub(super) fn heading(place: &Place) -> Markup {
    html! {
        h1 { "Problems" }
        (place.form(&html! {
            (place.field("namespace", "Namespace", "all"))
            (place.field("types", "Types", "all"))
        }))
    }
}

pub(super) async fn show(
    service: &QueryService,
    asker: &Asker,
    place: Place,
) -> Result<Response, QueryError> {
    let parameters = Page::Problems.parameters(asker)?;
    let question = Question {
        namespace: parameters.optional("namespace")?,
        types: parameters.optional("types")?.unwrap_or_default(),
        ..Question::default()
    };
    let answered = problems(service, asker, question).await?;
    let render = move |it: &_| place.answered(&heading(&place), &content(&place, it));
    Ok(service.respond_with_page(answered, render).await)
}

fn content(place: &Place, answer: &Answer<Problem>) -> Markup {
    html! {
        (coverage::warnings(answer))
        @if answer.items.is_empty() {
            p { "No problems in what was read." }
        } @else {
            table.list {
                tr { th { "State" } th { "Object" } th { "Cause" } th { "Began" } }
                @for problem in &answer.items { (row(place, problem)) }
            }
        }
        @if answer.truncated {
            p.note { "These are the worst " (answer.items.len()) ". Name a namespace or types to see others." }
        }
        (coverage::footnote(answer))
    }
}

fn row(place: &Place, problem: &Problem) -> Markup {
    let finding = &problem.finding;
    let unlisted = problem
        .affected_count
        .saturating_sub(problem.affected.len());
    html! {
        tr {
            td.tight { (state(finding.health.state)) }
            td.name {
                (link_to_finding(finding, place.value("namespace")))
                div.dim { bdi { (finding.summary) } }
            }
            td.text {
                (cause(&finding.health))
                @if problem.affected_count > 0 {
                    details {
                        summary.dim { (count(problem.affected_count, "object")) " affected" }
                        @for it in &problem.affected {
                            div { (link_to_finding(it, &finding.object.namespace)) " " bdi { (it.status()) } }
                        }
                        @if unlisted > 0 { div.dim { "and " (unlisted) " more" } }
                    }
                }
            }
            td.tight { (since(&finding.health, place.now)) }
        }
    }
}
