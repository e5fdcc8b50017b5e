//! `/informerd/inspect`: one object's health, all that it touches, and what has happened to those.

mod neighbours;

use self::neighbours::Neighbours;
use crate::{
    answer::{Event, Inspection, Problem, Related},
    kind::{self, Kind},
    objects::{Entity, Objects, Target},
    relations,
};
use foldhash::HashMap;
use informerd_server::{
    Answered, Asker, Query, QueryError, QueryService, Survey,
    question::{Changes, Limit, Namespace, OneType, Subject, Text, When},
};
use informerd_upstream::discovery::ApiResource;
use itertools::Itertools;
use std::cmp::Reverse;

const MAX_RELATED: usize = 200;
const MAX_EVENTS: usize = 20;
const MAX_CHANGES: usize = 20;

#[derive(Clone, Debug)]
pub(crate) struct Question {
    pub(crate) resource: OneType,
    pub(crate) namespace: Option<Namespace>,
    pub(crate) name: Text,
    /// The earliest change to show. The default is the earliest that is known.
    pub(crate) since: Option<When>,
}

pub(crate) async fn inspect(
    service: &QueryService,
    asker: &Asker,
    question: Question,
) -> Result<Answered<Inspection>, QueryError> {
    let query = service.begin(asker).await?;
    let api = query
        .find(
            &question.resource,
            question.namespace.as_ref(),
            &question.name,
        )
        .await?;
    let namespace = question.namespace.filter(|_| api.namespaced);
    let (needed, others) = types_around(&query, &api).await?;
    let survey = Survey {
        needed,
        others: Some(others),
        namespace: namespace.clone(),
        limit: Limit::default(),
    };
    let (within, name) = (namespace.clone(), question.name);
    let scanned = query.scan(survey, move |scan| {
        let objects = Objects::new(scan);
        let kind = (&*api.resource.group, &*api.kind);
        let found = objects
            .find(
                kind,
                within.as_ref().map_or("", Namespace::as_str),
                name.as_str(),
            )
            .entity();
        let gone = || {
            QueryError::not_found(format_args!(
                "{} {:?} has just been deleted",
                api.resource.qualified(),
                name.as_str()
            ))
        };
        Ok(vec![inspection(&objects, found.ok_or_else(gone)?)])
    });
    let mut answered = scanned.await?;
    if let Some(inspection) = answered.answer.items.first_mut() {
        add_changes(&query, inspection, namespace, question.since).await;
    }
    Ok(answered)
}

/// The types whose caches are started for an object of this type, and those that are read if cached.
async fn types_around(
    query: &Query<'_>,
    api: &ApiResource,
) -> Result<(Vec<ApiResource>, Vec<ApiResource>), QueryError> {
    let own = (&*api.resource.group, &*api.kind);
    let mut kinds = Vec::from_iter(relations::targets_of(own).chain(relations::sources_of(own)));
    // Whatever has to do with pods leads to their owners, and a custom kind may well own some.
    if kind::WORKLOADS.contains(&own) || !api.resource.in_reserved_group() {
        kinds.extend(relations::targets_of(kind::POD).chain(relations::sources_of(kind::POD)));
        kinds.extend(relations::sources_of(kind::SERVICE));
    }
    if kinds.iter().any(|it| kind::WORKLOADS.contains(it)) {
        kinds.extend(kind::WORKLOADS);
    }
    kinds.push(kind::EVENT);
    let kinds: Vec<Kind<'_>> = kinds.into_iter().unique().collect();
    // Few who may read a workload may read its nodes, and no cache of Secrets starts by itself.
    let is_extra = |it: &ApiResource| {
        it.resource.holds_secrets() || (it.kind == kind::NODE.1 && api.namespaced)
    };
    let needed = query
        .types_of(&kinds)
        .into_iter()
        .filter(|it| !is_extra(it));
    let mut others = query.cached_types().await?;
    others.retain(|it| {
        it.namespaced || !api.namespaced || kinds.contains(&(&it.resource.group, &it.kind))
    });
    Ok(([api.clone()].into_iter().chain(needed).collect(), others))
}

fn inspection<'a>(objects: &'a Objects<'a>, subject: Entity<'a>) -> Inspection {
    let (top, owned) = (Target::Found(subject), objects.descendants(subject));
    let family = [subject].into_iter().chain(owned.iter().copied());
    let troubles = Vec::from_iter(family.filter_map(|it| objects.trouble(it)));
    let problem = objects.problem(&top, &troubles).unwrap_or_else(|| Problem {
        finding: objects.finding(&top, objects.health(subject)),
        affected: Vec::new(),
        affected_count: 0,
    });

    let mut neighbours = Neighbours::of(objects, subject, &owned);
    let is_cut = neighbours.len() > MAX_RELATED;
    // Of a thousand pods, the healthy ones give way, and not the one Service.
    let counts = neighbours.iter().counts_by(|it| it.related.relation);
    neighbours.sort_by_key(|it| {
        (
            !it.related.finding.health.state.is_problem(),
            counts[&it.related.relation],
        )
    });
    neighbours.truncate(MAX_RELATED);

    let entities = [subject]
        .into_iter()
        .chain(neighbours.iter().filter_map(|it| it.entity));
    let warnings = entities
        .unique_by(|it| it.object.id())
        .flat_map(|it| objects.events(it).warnings());
    let mut events = warnings.sorted_by_key(|it| Reverse(it.time)).collect_vec();
    // The pods of one workload say the same, each with its own name and address.
    let mut speakers = HashMap::default();
    events.retain(
        |Event {
             object,
             reason,
             message,
             ..
         }| {
            let gist = message
                .replace(&object.name, "")
                .replace(|c: char| c.is_ascii_hexdigit(), "");
            let speaker = speakers.entry((reason.clone(), gist));
            object.kind != kind::POD.1
                || *speaker.or_insert_with(|| object.name.clone()) == object.name
        },
    );
    let truncated = is_cut || events.len() > MAX_EVENTS;
    events.truncate(MAX_EVENTS);

    let order = |it: &Related| {
        let (object, finding) = (&it.finding.object, &it.finding);
        (
            it.relation,
            object.kind.clone(),
            finding.node.clone(),
            finding.health.state,
            object.name.clone(),
        )
    };
    Inspection {
        problem,
        related: neighbours
            .into_iter()
            .map(|it| it.related)
            .sorted_by_cached_key(order)
            .collect(),
        events,
        changes: Vec::new(),
        changes_covered: Vec::new(),
        truncated,
    }
}

/// The rest of the answer holds without its changes, so a failure only leaves `changes_covered` empty.
async fn add_changes(
    query: &Query<'_>,
    inspection: &mut Inspection,
    namespace: Option<Namespace>,
    since: Option<When>,
) {
    let findings = inspection
        .related
        .iter()
        .map(|it| &it.finding)
        .chain([&inspection.problem.finding]);
    let question = Changes {
        since,
        namespace,
        subject: Subject::Objects(findings.map(|it| it.object.clone()).collect()),
        fold: true,
        limit: Limit::new(MAX_CHANGES),
        ..Changes::default()
    };
    if let Ok(Answered { answer, .. }) = query.changes(&question).await {
        inspection.changes_covered = answer.covered;
        inspection.truncated |= answer.truncated;
        inspection.changes = answer.items;
    }
}
