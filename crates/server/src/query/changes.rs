//! `/informerd/changes`: what the caches' histories hold, the latest first.

use super::{
    answer::{Answer, ChangeItem, ChangeType},
    coverage::{Coverage, Source},
    diff::Diff,
    items::Room,
    manager,
    question::Changes,
    service::{Answered, Asker, QueryError, QueryService},
};
use crate::{
    query_pool::Work,
    request::ApiError,
    scalings::{Scaling, Scalings},
};
use informerd_store::{Change, Object};
use itertools::Itertools;
use jiff::Timestamp;
use std::time::SystemTime;

/// About the memory that pairing takes for each member of a JSON object.
const BYTES_PER_MEMBER: usize = 128;
/// Each side is copied, and may be in the diff as a value and as text.
const COPIES: usize = 4;

struct Filter {
    since: Option<SystemTime>,
    name: Option<String>,
}

impl QueryService {
    pub async fn changes(
        &self,
        asker: &Asker,
        question: Changes,
    ) -> Result<Answered<ChangeItem>, QueryError> {
        let call = self.admit(asker).await?;
        let filter = Filter {
            since: question.since.map(|it| it.0),
            name: question.name.map(|it| it.0),
        };
        let namespace = question.namespace.as_ref().map(|it| &*it.0);
        let coverage = call.cover_named(&question.types.0, namespace, filter.name.as_deref());
        let (coverage, scalings) = (coverage.await?, self.scalings.clone());
        call.run(move |work| changes(&coverage, &scalings, &filter, question.limit.0, work))
            .await
    }
}

fn changes(
    coverage: &Coverage,
    scalings: &Scalings,
    filter: &Filter,
    limit: usize,
    work: &Work<'_>,
) -> Result<Answer<ChangeItem>, ApiError> {
    let histories = coverage.sources.iter().map(|source| {
        let changes = source.cacher.changes_before(&source.snapshot);
        changes
            .take_while(move |_| (work.pace)(size_of::<Change>()))
            .filter(|change| filter.matches(source, change))
            .map(move |change| (source, change))
    });
    let items = histories
        .kmerge_by(|(_, a), (_, b)| a.arrival.time > b.arrival.time)
        .take_while(|(_, change)| change.objects().all(|it| work.may_read(it)))
        .filter_map(|(source, change)| item(source, &change, scalings, work));
    let (items, truncated) = Room::new(work, limit).fill(items)?;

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

/// Returns `None` if nothing changed but what a diff leaves out, or if `work` must end.
fn item(
    source: &Source,
    change: &Change,
    scalings: &Scalings,
    work: &Work<'_>,
) -> Option<ChangeItem> {
    let type_info = source.snapshot.type_info();
    let json = [&change.before, &change.after].map(|object| {
        let mut json = Vec::new();
        object.as_ref()?.write_item(&mut json);
        String::from_utf8(json).ok()
    });
    // Each member has a colon, and the items of arrays take no memory unless they have members.
    let members = |json: &String| memchr::memchr_iter(b':', json.as_bytes()).count();
    let scratch = |json: &String| COPIES * json.len() + BYTES_PER_MEMBER * members(json);
    if !work.may_use(json.iter().flatten().map(scratch).sum()) {
        return None;
    }
    let [before, after] = json.each_ref().map(Option::as_deref);
    let mut item = ChangeItem {
        object: source.reference(change.objects().last()?),
        time: timestamp(change.arrival.time),
        delayed: change.arrival.is_delayed,
        change: ChangeType::Deleted,
        manager: None,
        diff: Vec::new(),
        truncated: false,
    };
    match (before, after) {
        (_, None) => {}
        (None, Some(after)) => {
            item.change = ChangeType::Added;
            // The object may only have come to match the cache's selectors.
            item.manager =
                manager::of_creation(after, work.pace).filter(|_| !type_info.is_narrowed());
        }
        (Some(before), Some(after)) => {
            let diff = Diff::between(before, after, type_info.resource.holds_secrets(), work.pace)?;
            item.change = ChangeType::Modified;
            (item.diff, item.truncated) = diff.render();
            // A node's view of an object can change without any write.
            if !change.objects().map(|it| it.version()).all_equal() {
                item.manager = manager::of_update(before, after, &diff, item.time, work.pace)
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
