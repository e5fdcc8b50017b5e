//! One object: its health, all that it touches, and what has happened to those.

use super::{
    changes, coverage,
    parts::{cause, link, link_to_finding, since, state},
    place::{Page, Place, history_href, href},
    time::{ago, exact},
};
use crate::{
    answer::{Event, Inspection, Related, Relation},
    inspect::{Question, inspect},
    kind,
};
use axum::response::Response;
use informerd_server::{
    Asker, QueryError, QueryService,
    answer::{Answer, ObjectRef},
};
use itertools::Itertools;
use maud::{Markup, html};

pub(super) fn heading(place: &Place) -> Markup {
    titled(place, place.value("type"))
}

fn titled(place: &Place, kind: &str) -> Markup {
    let [resource, namespace, name] = ["type", "namespace", "name"].map(|it| place.value(it));
    let around = [("namespace", namespace)];
    html! {
        h1 { bdi.dim { (kind) } " " bdi { (name) } }
        p.dim {
            a href=(history_href(resource, namespace, name)) { "Its own changes" }
            @if !namespace.is_empty() {
                " · " a href=(href(Page::Problems, around)) { "Problems in " bdi { (namespace) } }
            }
        }
    }
}

pub(super) async fn show(
    service: &QueryService,
    asker: &Asker,
    place: Place,
) -> Result<Response, QueryError> {
    let parameters = Page::Object.parameters(asker)?;
    let question = Question {
        resource: parameters.required("type")?,
        name: parameters.required("name")?,
        namespace: parameters.optional("namespace")?,
        since: None,
    };
    let answered = inspect(service, asker, question).await?;
    let render = move |answer: &Answer<Inspection>| {
        let found = answer.items.first();
        let kind = found.map_or("", |it| &it.problem.finding.object.kind);
        let content = html! {
            (coverage::warnings(answer))
            @if let Some(inspection) = found { (content(&place, inspection)) }
            (coverage::footnote(answer))
        };
        place.answered(&titled(&place, kind), &content)
    };
    Ok(service.respond_with_page(answered, render).await)
}

fn content(place: &Place, inspection: &Inspection) -> Markup {
    let (finding, within) = (&inspection.problem.finding, place.value("namespace"));
    let with = |relation| {
        let all = inspection.related.iter();
        all.filter(move |it| it.relation == relation)
    };
    let is_pod = |it: &&Related| it.finding.object.group_and_kind() == kind::POD;
    let pods = with(Relation::Owned).filter(is_pod);
    html! {
        .health {
            p {
                (state(finding.health.state)) " " bdi { (finding.summary) }
                @if finding.health.since.is_some() { span.dim { " · began " (since(&finding.health, place.now)) } }
            }
            p { (cause(&finding.health)) }
        }
        (related("Owners", with(Relation::Owner), within))
        (pods_by_node(&pods.collect_vec(), within))
        (related("Owns", with(Relation::Owned).filter(|it| !is_pod(it)), within))
        (related("Uses", with(Relation::Uses), within))
        (related("Used by", with(Relation::UsedBy), within))
        (events(place, &inspection.events))
        (recent_changes(place, inspection))
        @if inspection.truncated {
            p.note { "There are more related objects, Events or changes. The unhealthy and the latest are shown." }
        }
    }
}

fn related<'a>(title: &str, all: impl Iterator<Item = &'a Related>, within: &str) -> Markup {
    let mut all = all.peekable();
    html! {
        @if all.peek().is_some() {
            h2 { (title) }
            table.list.related { @for it in all { (row(it, within)) } }
        }
    }
}

fn pods_by_node(pods: &[&Related], within: &str) -> Markup {
    let node = |name: &String| ObjectRef {
        api_version: "v1".into(),
        kind: kind::NODE.1.into(),
        namespace: String::new(),
        name: name.clone(),
    };
    html! {
        @if !pods.is_empty() { h2 { "Pods" } }
        @for on_node in pods.chunk_by(|a, b| a.finding.node == b.finding.node) {
            h3 {
                @match &on_node[0].finding.node {
                    Some(name) => (link(&node(name), "")),
                    None => span.dim { "On no node" },
                }
            }
            table.list.related { @for it in on_node { (row(it, within)) } }
        }
    }
}

fn row(Related { finding, via, .. }: &Related, within: &str) -> Markup {
    html! {
        tr {
            td { (state(finding.health.state)) }
            td {
                (link_to_finding(finding, within))
                @if !via.is_empty() { span.dim { " via " (via.join(", ")) } }
            }
            td.text {
                @if !finding.health.reason.is_empty() { (cause(&finding.health)) " " }
                bdi.dim { (finding.summary) }
            }
        }
    }
}

fn events(place: &Place, events: &[Event]) -> Markup {
    html! {
        @if !events.is_empty() {
            h2 { "Warning Events" }
            table.list.related {
                @for event in events {
                    tr {
                        td { @if let Some(time) = event.time { (ago(time, place.now)) } }
                        td { (link(&event.object, place.value("namespace"))) }
                        td.text {
                            b { bdi { (event.reason) } } ": " bdi { (event.message) }
                            @if event.count > 1 { span.dim { " (" (event.count) " times)" } }
                        }
                    }
                }
            }
        }
    }
}

fn recent_changes(place: &Place, inspection: &Inspection) -> Markup {
    let covered = &inspection.changes_covered;
    html! {
        h2 { "Recent changes to all of these" }
        @match covered.iter().filter_map(|it| it.since).max() {
            None => p.note { "The changes could not be read." },
            Some(since) => {
                (changes::table(place, &inspection.changes, &changes::gaps(covered)))
                p.dim {
                    @if inspection.changes.is_empty() { "None by people. " }
                    "Changes before " (exact(since)) " UTC may not be known."
                }
            }
        }
    }
}
