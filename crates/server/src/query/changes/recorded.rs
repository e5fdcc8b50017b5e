//! The changes that the record holds, and the gaps between them.

use super::{
    Window,
    item::{Builder, RawChange},
    members::Members,
};
use crate::{
    moment::timestamp,
    query::{
        answer::{ChangeItem, Covered, Gap},
        items::{MAX_ANSWER_BYTES, Room},
        service::{Answered, Call},
    },
    request::ApiError,
};
use informerd_cacher::{
    QueriedType,
    past::{ChangeFilter, Names, RecordedChange, Scope, Span},
};
use itertools::Itertools;
use jiff::Timestamp;
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

/// A search for one manager's changes ends after this many of others.
const MAX_EXAMINED: usize = 50_000;
/// Earlier gaps are joined into one.
const MAX_GAPS: usize = 100;

type Times = (SystemTime, SystemTime);

pub(super) struct RecordedType {
    pub(super) scope: Scope,
    pub(super) kind: String,
    /// Those that have some of the scope, the earliest first.
    spans: Vec<Span>,
}

impl RecordedType {
    /// Takes the API version that was recorded last, unless the query asks for one.
    pub(super) fn find(
        queried: &QueriedType,
        namespace: Option<&str>,
        all: &[Span],
    ) -> Option<Self> {
        let overlaps = |it: &&Span| {
            let held = it.scope.namespace.as_deref();
            queried.takes(&it.scope.resource) && held.zip(namespace).is_none_or(|(a, b)| a == b)
        };
        let spans = all.iter().filter(overlaps);
        let preferred = |it: &&Span| (it.until, it.scope.resource == queried.api.resource);
        let resource = spans.clone().max_by_key(preferred)?.scope.resource.clone();
        let spans = spans.filter(|it| it.scope.resource == resource).cloned();
        Some(Self {
            spans: spans.sorted_by_key(|it| it.since).collect(),
            scope: Scope {
                resource,
                namespace: namespace.map(str::to_owned),
            },
            kind: queried.api.kind.clone(),
        })
    }

    fn is_narrowed(&self) -> bool {
        self.spans
            .iter()
            .any(|it| !it.label_selector.is_empty() || !it.field_selector.is_empty())
    }

    /// One entry if the whole scope has been recorded, and otherwise one for each namespace.
    fn covered(&self, window: &Window, damaged: &[Times], folded: usize) -> Vec<Covered> {
        let is_whole = |it: &Span| it.scope.includes(&self.scope);
        let has_whole = self.spans.iter().any(is_whole);
        let spans = self.spans.iter().filter(|it| is_whole(it) == has_whole);
        let groups =
            spans.into_group_map_by(|it| it.scope.namespace.clone().filter(|_| !has_whole));
        let mut folded = Some(folded);
        let entry = |(namespace, spans): (Option<String>, Vec<&Span>)| {
            let is_within =
                |it: &&&Span| Some(it.until) >= window.after && it.since <= window.until;
            let selector = |of: fn(&Span) -> &String| {
                spans
                    .iter()
                    .filter(is_within)
                    .map(|it| of(it))
                    .rfind(|it| !it.is_empty())
                    .cloned()
            };
            Covered {
                optional: false,
                resource: self.scope.resource.qualified(),
                namespace,
                label_selector: selector(|it| &it.label_selector),
                field_selector: selector(|it| &it.field_selector),
                stale_seconds: None,
                since: spans.first().map(|it| timestamp(it.since)),
                gaps: gaps(&spans, damaged, window),
                folded: Some(folded.take().unwrap_or(0)),
            }
        };
        groups
            .into_iter()
            .sorted_by(|a, b| a.0.cmp(&b.0))
            .map(entry)
            .collect()
    }
}

/// The times that overlap the window, and that are `damaged`, or between or after the `spans`.
fn gaps(spans: &[&Span], damaged: &[Times], window: &Window) -> Vec<Gap> {
    let mut reached = spans.first().map_or(window.until, |it| it.since);
    let mut gaps = damaged.to_vec();
    let spans = spans.iter().map(|it| (it.since, it.until));
    for (since, until) in spans.chain([(window.until, window.until)]) {
        gaps.extend((since > reached).then_some((reached, since)));
        reached = reached.max(until);
    }
    gaps.retain(|&(since, until)| Some(until) > window.after && since < window.until);
    let join = |a: Times, b: Times| {
        if b.0 <= a.1 {
            Ok((a.0, a.1.max(b.1)))
        } else {
            Err((a, b))
        }
    };
    let mut gaps = Vec::from_iter(gaps.into_iter().sorted().coalesce(join));
    if let Some(excess @ 1..) = gaps.len().checked_sub(MAX_GAPS) {
        gaps[excess].0 = gaps[0].0;
        gaps.drain(..excess);
    }
    let gap = |(since, until)| Gap {
        since: timestamp(since),
        until: timestamp(until),
    };
    gaps.into_iter().map(gap).collect()
}

pub(super) fn filter(types: &[RecordedType], members: &Members, window: &Window) -> ChangeFilter {
    let scope = |it: &RecordedType| -> (Scope, Names) {
        (it.scope.clone(), members.of(&it.scope.resource).clone())
    };
    ChangeFilter {
        scopes: types.iter().map(scope).collect(),
        after: window.after.unwrap_or(SystemTime::UNIX_EPOCH),
        until: window.until,
        oldest_first: window.oldest_first,
        shown: window.shown,
    }
}

impl Call<'_> {
    /// Adds the changes of `types`, page by page, until there are enough. Returns the time up to
    /// which it has looked, if there may be more.
    pub(super) async fn add_recorded(
        &self,
        answered: &mut Answered<ChangeItem>,
        types: Vec<RecordedType>,
        members: &Members,
        window: &Window,
        builder: &Builder,
    ) -> Result<Option<Timestamp>, ApiError> {
        let Some(record) = self.service.record.as_ref().filter(|_| !types.is_empty()) else {
            return Ok(None);
        };
        let (mut filter, types) = (filter(&types, members, window), Arc::new(types));
        let (mut items, mut damaged, mut folded) = (Vec::new(), Vec::new(), vec![0; types.len()]);
        let mut examined = 0;
        let reached = loop {
            let page = record
                .changes(filter.clone())
                .await
                .map_err(ApiError::unavailable)?;
            examined += page.changes.len();
            damaged.extend(page.damaged);
            folded
                .iter_mut()
                .zip(page.folded)
                .for_each(|(sum, count)| *sum += count);
            let (types, builder, room) =
                (types.clone(), builder.clone(), window.limit - items.len());
            let ((more, is_cut), reservation) = self
                .work(move |work| {
                    let items = page
                        .changes
                        .into_iter()
                        .filter_map(|it| builder.item(raw(&types, it), work));
                    Room::new(work, room).fill(items)
                })
                .await?;
            items.extend(more);
            answered.reservation.merge(reservation);
            // An item is counted once as a value and once as text.
            let is_full =
                answered.reservation.bytes() > 2 * MAX_ANSWER_BYTES || examined >= MAX_EXAMINED;
            match page.next {
                _ if is_cut => break items.last().map(|it| it.time).or(page.next.map(timestamp)),
                None => break None,
                Some(next) if is_full => break Some(timestamp(next)),
                Some(next) if window.oldest_first => filter.after = next,
                Some(next) => filter.until = next - Duration::from_nanos(1),
            }
        };
        let answer = &mut answered.answer;
        answer.items.extend(items);
        for (it, folded) in types.iter().zip(folded) {
            let covered = it.covered(window, &damaged, folded);
            answer.complete &= !it.is_narrowed() && covered.iter().all(|it| it.namespace.is_none());
            answer.covered.extend(covered);
        }
        Ok(reached)
    }
}

fn raw(types: &[RecordedType], change: RecordedChange) -> RawChange<'_> {
    let of = &types[change.scope];
    RawChange {
        resource: &of.scope.resource,
        kind: &of.kind,
        is_narrowed: of.is_narrowed(),
        arrival: change.arrival,
        version: change.version,
        json: [change.before, change.after],
        author: change.author,
    }
}
