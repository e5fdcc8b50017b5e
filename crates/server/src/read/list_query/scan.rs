//! The part of a query that reads every object, and so runs off the serving threads.

use super::{fields::Fields, filter::Filter, source::Source, survey::Survey, top::Top};
use crate::{query_pool::Work, request::ApiError};
use informerd_store::{Object, Selection, Snapshot};
use informerd_wire::list_query::{Count, Position, SortBy};
use itertools::Itertools;
use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// One page of one snapshot.
#[derive(Clone)]
pub(super) struct Scan {
    pub(super) snapshot: Snapshot,
    pub(super) selectors: Selection,
    pub(super) filter: Filter,
    pub(super) position: Position,
    pub(super) limit: usize,
    /// Spares an empty answer a second scan, unless that can explain it.
    pub(super) saw_near_miss: Arc<AtomicBool>,
}

pub(super) struct Page<T> {
    pub(super) items: Vec<T>,
    /// Where the next page begins, if there is one.
    pub(super) next: Option<Position>,
    /// How many items follow, if that is known and any do.
    pub(super) remaining: Option<usize>,
}

impl Scan {
    /// The page that `scan` makes, and the warnings for it. `source` is what it sorts or counts by.
    pub(super) fn with_warnings<T>(
        &self,
        source: Option<&Source>,
        work: &Work<'_>,
        scan: impl FnOnce() -> Result<Page<T>, ApiError>,
    ) -> Result<(Page<T>, Vec<String>), ApiError> {
        let (mut warnings, page) = (self.survey(source, work)?, scan()?);
        if page.items.is_empty() && self.saw_near_miss.load(Relaxed) {
            warnings.extend(self.explain_empty(work));
        }
        Ok((page, warnings))
    }

    /// The warnings for the first page, of a query that sorts or counts by `source` if it has one.
    /// Fails if a condition can't mean what it was meant to.
    fn survey(&self, source: Option<&Source>, work: &Work<'_>) -> Result<Vec<String>, ApiError> {
        if !self.is_first_page() || self.selected(work).next().is_none() {
            return Ok(Vec::new());
        }
        let survey = Survey {
            objects: || self.selected(work).map(|(_, fields)| fields),
        };
        let mut warnings = Vec::from_iter(source.and_then(|it| survey.of_source(it)));
        for test in &self.filter.tests {
            warnings.extend(survey.of_test(test)?);
        }
        Ok(warnings.into_iter().unique().collect())
    }

    /// The warnings for a query that has found nothing. They show values, so Secrets get none.
    fn explain_empty(&self, work: &Work<'_>) -> Vec<String> {
        if !self.is_first_page() || self.snapshot.type_info().resource.holds_secrets() {
            return Vec::new();
        }
        let survey = Survey {
            objects: || self.selected(work).map(|(_, fields)| fields),
        };
        let tests = self.filter.tests.iter();
        tests.filter_map(|test| survey.of_case(test)).collect()
    }

    /// Reads no further than the first match of the next page.
    pub(super) fn in_key_order(&self, work: &Work<'_>) -> Page<Arc<Object>> {
        let mut matches = self.matches(work).map(|(object, _)| object);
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
        work: &Work<'_>,
    ) -> Result<Page<Arc<Object>>, ApiError> {
        let mut top = Top::new(self.position.skip, self.limit);
        for (index, (object, fields)) in self.matches(work).enumerate() {
            let place = match source.age_since(&fields) {
                Some(since) => sort_by.key_of_age(fields.now.duration_since(since)),
                None => sort_by.key(source.read(&fields).iter()),
            };
            let size = place.heap_size();
            // Equals stay in the apiserver's order.
            top.push((place, index, object.key()), size, &mut work.budget())?;
        }
        Ok(self.page(top, |(.., key)| {
            Arc::clone(self.snapshot.by_key(key).expect("it is from there"))
        }))
    }

    /// Values are told apart as they are written, or the versions 1.1 and 1.10 would be one.
    pub(super) fn counted(
        &self,
        source: &Source,
        work: &Work<'_>,
    ) -> Result<Page<Count>, ApiError> {
        // A hash table that grows holds its old and its new entries for a moment.
        const ENTRY_SIZE: usize = 4 * size_of::<(String, Tally)>();
        let (mut tallies, mut without_value) = (HashMap::<String, Tally>::new(), Tally::default());
        for (index, (_, fields)) in self.matches(work).enumerate() {
            let found = source.read(&fields);
            if found.is_empty() {
                without_value.add(index);
            }
            for value in found.iter() {
                if let Some(tally) = tallies.get_mut(&value.text) {
                    tally.add(index);
                } else {
                    work.budget().take(ENTRY_SIZE + value.text.len())?;
                    tallies
                        .entry(value.into_owned().text)
                        .or_default()
                        .add(index);
                }
            }
        }
        work.budget().take(ENTRY_SIZE)?;
        let tallies = tallies.into_iter().map(|(text, tally)| (Some(text), tally));
        let without_value = (without_value.count > 0).then_some((None, without_value));
        let mut top = Top::new(self.position.skip, self.limit);
        for (value, Tally { count, .. }) in tallies.chain(without_value) {
            let size = value.as_ref().map_or(0, String::len);
            (work.pace)(ENTRY_SIZE + size);
            top.push(
                Count { value, count }.ranked(&source.path),
                2 * size,
                &mut work.budget(),
            )?;
            work.budget().give_back(ENTRY_SIZE + size);
        }
        Ok(self.page(top, Count::from))
    }

    fn matches<'a>(
        &'a self,
        work: &'a Work<'a>,
    ) -> impl Iterator<Item = (&'a Arc<Object>, Fields<'a>)> {
        self.selected(work).filter(|(_, fields)| {
            let matches = self.filter.matches(fields);
            if fields.is_near_miss.get() {
                self.saw_near_miss.store(true, Relaxed);
            }
            matches
        })
    }

    fn selected<'a>(
        &'a self,
        work: &'a Work<'a>,
    ) -> impl Iterator<Item = (&'a Arc<Object>, Fields<'a>)> {
        let now = self.position.time();
        self.snapshot
            .select(&self.selectors, &self.position.from)
            .take_while(move |object| work.may_read(object))
            .map(move |object| (object, Fields::of(object, now, work.pace)))
    }

    fn is_first_page(&self) -> bool {
        self.position.from.is_empty() && self.position.skip == 0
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

/// How many objects have one value. An object counts once, however often it has the value.
#[derive(Default)]
struct Tally {
    count: usize,
    last_object: Option<usize>,
}

impl Tally {
    fn add(&mut self, object: usize) {
        self.count += usize::from(self.last_object.replace(object) != Some(object));
    }
}
