//! `/informerd/problems`: what is unhealthy, each under its top owner, the worst first.

use crate::{
    answer::Problem,
    diagnosis::Trouble,
    kind::{self, Kind},
    objects::{Objects, Target},
};
use foldhash::{HashMap, HashSet};
use informerd_server::{
    Answered, Asker, QueryError, QueryService, Survey,
    question::{Limit, Namespace, Types},
};
use informerd_upstream::discovery::ApiResource;
use std::cmp::Reverse;

/// Beside the workloads, the kinds that have rules or that hold causes.
const NEEDED: [Kind<'_>; 4] = [kind::NODE, kind::CLAIM, kind::SERVICE, kind::EVENT];
/// These have no status, and there may be many of them.
const WITHOUT_HEALTH: [Kind<'_>; 8] = [
    ("", "ConfigMap"),
    ("", "Endpoints"),
    ("", "Secret"),
    ("apps", "ControllerRevision"),
    ("coordination.k8s.io", "Lease"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("events.k8s.io", "Event"),
    kind::EVENT,
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Question {
    pub(crate) namespace: Option<Namespace>,
    /// Only the problems that concern an object of these types. They are also read.
    pub(crate) types: Types,
    pub(crate) limit: Limit,
}

pub(crate) async fn problems(
    service: &QueryService,
    asker: &Asker,
    question: Question,
) -> Result<Answered<Problem>, QueryError> {
    let query = service.begin(asker).await?;
    let named = query.resolve(&question.types).await?;
    let is_within = |api: &ApiResource| api.namespaced || question.namespace.is_none();
    let mut needed = query.types_of(&[&kind::WORKLOADS[..], &NEEDED].concat());
    needed.retain(is_within);
    let mut others = query.cached_types().await?;
    others.retain(|it| is_within(it) && !WITHOUT_HEALTH.contains(&(&it.resource.group, &it.kind)));
    let survey = Survey {
        needed: [named.clone(), needed].concat(),
        others: named.is_empty().then_some(others),
        namespace: question.namespace,
        limit: question.limit,
    };
    query
        .scan(survey, move |scan| Ok(find(&Objects::new(scan), &named)))
        .await
}

fn find<'a>(objects: &'a Objects<'a>, named: &[ApiResource]) -> Vec<Problem> {
    let kinds = objects.kinds().filter(|it| !WITHOUT_HEALTH.contains(it));
    let troubles = Vec::from_iter(
        kinds
            .flat_map(|it| objects.all(it, ""))
            .filter_map(|it| objects.trouble(it)),
    );
    let awaited = HashSet::from_iter(
        troubles
            .iter()
            .filter_map(|it| Some(it.claim.as_ref()?.0.object.id())),
    );
    let mut by_top = HashMap::<_, (Target<'a>, Vec<Trouble<'a>>)>::default();
    for trouble in troubles
        .into_iter()
        .filter(|it| !awaited.contains(&it.entity.object.id()))
    {
        let top = objects.top(trouble.entity);
        by_top
            .entry(top.reference())
            .or_insert((top, Vec::new()))
            .1
            .push(trouble);
    }
    let is_named = |kind: Kind<'_>| {
        named.is_empty()
            || named
                .iter()
                .any(|it| (&*it.resource.group, &*it.kind) == kind)
    };
    let concerns_named = |it: &Trouble<'a>| {
        let is_named_owner = |it: &Target<'_>| {
            let owner = it.reference();
            // A node runs its static pods, and isn't their workload.
            owner.group_and_kind() != kind::NODE && is_named(owner.group_and_kind())
        };
        is_named(it.entity.kind())
            || (it.claim.is_some() && is_named(kind::CLAIM))
            || objects.owners(it.entity).iter().any(is_named_owner)
    };
    by_top.retain(|top, (_, troubles)| {
        is_named(top.group_and_kind()) || troubles.iter().any(concerns_named)
    });
    let mut problems = Vec::from_iter(
        by_top
            .values()
            .filter_map(|(top, troubles)| objects.problem(top, troubles)),
    );
    // A node's trouble is likely to be the cause of others.
    problems.sort_by_cached_key(
        |Problem {
             finding,
             affected_count,
             ..
         }| {
            let object = &finding.object;
            let name = (
                object.namespace.clone(),
                object.name.clone(),
                object.kind.clone(),
            );
            (
                finding.health.state,
                object.group_and_kind() != kind::NODE,
                Reverse(*affected_count),
                name,
            )
        },
    );
    problems
}
