//! The part of a query that reads every object, and so runs off the serving threads.

use super::{budget::Budget, filter::Filter, source::Source, survey::Survey, top::Top};
use crate::request::ApiError;
use informerd_store::{Object, Selection, Snapshot};
use informerd_task::Cancellation;
use informerd_wire::{
    list_query::{Count, Position, SortBy},
    table::Timestamp,
};
use itertools::Itertools;
use std::{cmp::Reverse, collections::HashMap, sync::Arc};

/// One page of one snapshot.
#[derive(Clone)]
pub(super) struct Scan {
    pub(super) snapshot: Snapshot,
    pub(super) selectors: Selection,
    pub(super) filter: Filter,
    pub(super) position: Position,
    pub(super) limit: usize,
}

pub(super) struct Page<T> {
    pub(super) items: Vec<T>,
    /// Where the next page begins, if there is one.
    pub(super) next: Option<Position>,
    /// How many items follow, if that is known and any do.
    pub(super) remaining: Option<usize>,
}

impl Scan {
    /// The warnings for the first page, of a query that sorts or counts by `source` if it has one.
    /// Fails if a condition can't mean what it was meant to.
    pub(super) fn survey(
        &self,
        source: Option<&Source>,
        cancellation: &Cancellation,
    ) -> Result<Vec<String>, ApiError> {
        let is_first_page = self.position.from.is_empty() && self.position.skip == 0;
        if !is_first_page || self.selected(cancellation).next().is_none() {
            return Ok(Vec::new());
        }
        let survey = Survey {
            objects: || self.selected(cancellation),
            now: self.now(),
        };
        let mut warnings = Vec::from_iter(source.and_then(|it| survey.of_source(it)));
        for test in &self.filter.tests {
            warnings.extend(survey.of_test(test)?);
        }
        Ok(warnings.into_iter().unique().collect())
    }

    /// Reads no further than the first match of the next page.
    pub(super) fn in_key_order(&self, cancellation: &Cancellation) -> Page<Arc<Object>> {
        let mut matches = self.matches(cancellation);
        Page {
            items: matches.by_ref().take(self.limit).cloned().collect(),
            next: matches.next().map(|object| Position {
                from: object.key().to_owned(),
                ..self.position
            }),
            remaining: None,
        }
    }

    pub(super) fn sorted(
        &self,
        sort_by: &SortBy,
        source: &Source,
        budget: &mut Budget,
        cancellation: &Cancellation,
    ) -> Result<Page<Arc<Object>>, ApiError> {
        let (mut top, now) = (Top::new(self.position.skip, self.limit), self.now());
        for object in self.matches(cancellation) {
            let place = sort_by.key(source.read(object, now));
            let size = place.heap_size();
            // The order of the keys is the apiserver's.
            top.push((place, object.key()), size, budget)?;
        }
        Ok(self.page(top, |(_, key)| {
            Arc::clone(self.snapshot.by_key(key).expect("it is from there"))
        }))
    }

    /// Values are told apart as they are written, or the versions 1.1 and 1.10 would be one.
    pub(super) fn counted(
        &self,
        source: &Source,
        budget: &mut Budget,
        cancellation: &Cancellation,
    ) -> Result<Page<Count>, ApiError> {
        // A hash table that grows holds its old and its new entries for a moment.
        const ENTRY_SIZE: usize = 4 * size_of::<(Option<String>, usize)>();
        let size = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let (mut counts, now) = (HashMap::new(), self.now());
        for object in self.matches(cancellation) {
            for text in distinct_texts(source, object, now) {
                if !counts.contains_key(&text) {
                    budget.take(ENTRY_SIZE + size(&text))?;
                }
                *counts.entry(text).or_insert(0) += 1;
            }
        }
        let mut top = Top::new(self.position.skip, self.limit);
        for (text, count) in counts {
            let (size, value) = (
                size(&text),
                text.as_deref().and_then(|it| source.path.value(it)),
            );
            top.push(
                (Reverse(count), text.is_none(), value, text),
                2 * size,
                budget,
            )?;
            budget.give_back(ENTRY_SIZE + size);
        }
        Ok(self.page(top, |(Reverse(count), _, _, value)| Count { value, count }))
    }

    fn matches(&self, cancellation: &Cancellation) -> impl Iterator<Item = &Arc<Object>> {
        let now = self.now();
        self.selected(cancellation)
            .filter(move |object| self.filter.matches(object, now))
    }

    fn selected(&self, cancellation: &Cancellation) -> impl Iterator<Item = &Arc<Object>> {
        self.snapshot
            .select(&self.selectors, &self.position.from)
            .take_while(|_| !cancellation.is_cancelled())
    }

    fn now(&self) -> Timestamp {
        self.position.time()
    }

    fn page<E: Ord, T>(&self, top: Top<E>, item: impl Fn(E) -> T) -> Page<T> {
        let remaining = Some(top.remaining()).filter(|it| *it > 0);
        Page {
            items: top.into_page().map(item).collect(),
            next: remaining.map(|_| Position {
                skip: self.position.skip + self.limit,
                ..self.position.clone()
            }),
            remaining,
        }
    }
}

/// An object counts once for each of its values, or else as one that has none.
fn distinct_texts(source: &Source, object: &Object, now: Timestamp) -> Vec<Option<String>> {
    let scalars = source.read(object, now).into_iter();
    let mut texts = Vec::from_iter(scalars.map(|scalar| Some(scalar.text)));
    texts.sort_unstable();
    texts.dedup();
    if texts.is_empty() {
        texts.push(None);
    }
    texts
}
