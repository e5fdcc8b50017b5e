//! `/informerd/changes`: what the caches' histories hold, the latest first.

use super::{
    answer::{Answer, ChangeItem, ChangeType},
    context::Context,
    coverage::{Coverage, Source},
    diff::Diff,
    manager,
    parameters::QueryParameters,
    work::Work,
};
use crate::{
    request::{ApiError, Response},
    scalings::{Scaling, Scalings},
};
use informerd_store::{Change, Object};
use informerd_wire::json::Node;
use itertools::Itertools;
use jiff::Timestamp;
use std::time::SystemTime;

struct Filter {
    since: Option<SystemTime>,
    name: Option<String>,
}

pub(super) async fn answer(context: Context) -> Result<Response, ApiError> {
    let known = ["since", "namespace", "types", "name", "limit"];
    let parameters = QueryParameters::parse(context.request.info.head.uri.query(), &known)?;
    let (namespace, args) = (parameters.namespace()?, parameters.types()?);
    let (name, limit) = (parameters.text("name")?, parameters.limit()?);
    let filter = Filter {
        since: parameters.since()?,
        name: name.map(str::to_owned),
    };

    context.admit().await?;
    let coverage = context.cover_named(&args, namespace, name).await?;
    let scalings = context.state.scalings.clone();
    let query = move |coverage: &Coverage, work: &mut Work<'_>| {
        changes(coverage, &scalings, &filter, limit, work)
    };
    context.run(coverage, query).await
}

fn changes(
    coverage: &Coverage,
    scalings: &Scalings,
    filter: &Filter,
    limit: usize,
    work: &mut Work<'_>,
) -> Result<Answer<ChangeItem>, ApiError> {
    let cancellation = work.cancellation;
    let histories = coverage.sources.iter().map(|source| {
        let changes = source.cacher.changes_before(&source.snapshot);
        changes
            .take_while(|_| !cancellation.is_cancelled())
            .filter(|change| filter.matches(source, change))
            .map(move |change| (source, change))
    });
    let items = histories
        .kmerge_by(|(_, a), (_, b)| a.arrival.time > b.arrival.time)
        .filter_map(|(source, change)| item(source, &change, scalings));
    let (items, truncated) = work.collect(items, limit)?;

    let mut answer = coverage.answer(items, truncated);
    for (covered, source) in answer.covered.iter_mut().zip(&coverage.sources) {
        let reach = source.cacher.history_since();
        covered.since = Some(timestamp(reach));
        answer.complete &= filter.since.is_some_and(|since| reach <= since);
    }
    Ok(answer)
}

impl Filter {
    fn matches(&self, source: &Source, change: &Change) -> bool {
        let is_wanted = |object: &Object| {
            source.scope.matches(object) && self.name.as_ref().is_none_or(|it| it == object.name())
        };
        self.since.is_none_or(|since| change.arrival.time > since)
            && change.objects().any(|object| is_wanted(object))
    }
}

/// Returns `None` if nothing changed but what a diff leaves out.
fn item(source: &Source, change: &Change, scalings: &Scalings) -> Option<ChangeItem> {
    let type_info = source.snapshot.type_info();
    let json = [&change.before, &change.after].map(|object| {
        let mut json = Vec::new();
        object.as_ref()?.write_item(&mut json);
        Some(json)
    });
    let [before, after] = json.each_ref().map(|json| Node::from_bytes(json.as_ref()?));
    let mut item = ChangeItem {
        object: source.reference(change.objects().last()?),
        time: timestamp(change.arrival.time),
        delayed: change.arrival.is_delayed,
        change: ChangeType::Deleted,
        manager: None,
        diff: Vec::new(),
        truncated: false,
    };
    match (&before, &after) {
        (_, None) => {}
        (None, Some(after)) => {
            item.change = ChangeType::Added;
            // The object may only have come to match the cache's selectors.
            item.manager = manager::of_creation(after).filter(|_| !type_info.is_narrowed());
        }
        (Some(before), Some(after)) => {
            let diff = Diff::between(before, after, type_info.resource.holds_secrets())?;
            item.change = ChangeType::Modified;
            (item.diff, item.truncated) = diff.render();
            // A node's view of an object can change without any write.
            if !change.objects().map(|it| it.version()).all_equal() {
                item.manager = manager::of_update(before, after, &diff, item.time)
                    .or_else(|| scalings.manager(&scaling(change)?));
            }
        }
    }
    Some(item)
}

fn scaling(change: &Change) -> Option<Scaling> {
    let (before, after) = (change.before.as_ref()?, change.after.as_ref()?);
    Some(Scaling {
        uid: after.uid().to_owned(),
        from: before.version(),
        to: after.version(),
    })
}

fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or_default()
}
