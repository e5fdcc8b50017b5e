use super::{
    fields::Fields,
    source::{Recall, Source},
};
use crate::{query_pool::QueryShare, request::ApiError};
use informerd_cacher::Sieve;
use informerd_store::{Change, Object, Selection, TypeInfo};
use informerd_wire::{
    event::EventType,
    json::UNPACED,
    json_path::Scalars,
    list_query::{Condition, Predicate},
    table::{Layout, Timestamp},
};
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

/// A watcher reads this much of a change on its serving thread, which is brief even if all of it is
/// values. It is enough for a few conditions on a pod, whose events thus wait behind no other query.
const MAX_INLINE_BYTES: usize = 64 << 10;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The conditions of `where`, bound to one type and one moment.
#[derive(Clone)]
pub(crate) struct Filter {
    pub(super) tests: Vec<Test>,
    /// What it reads that changes as time passes, if anything.
    moving: Option<String>,
}

#[derive(Clone)]
pub(super) struct Test {
    pub(super) source: Source,
    /// The right side, if that is a path.
    pub(super) other: Option<Source>,
    pub(super) predicate: Arc<Predicate>,
}

impl Test {
    /// The values on the left side, and those on the right.
    pub(super) fn read<'a>(&'a self, fields: &'a Fields<'_>) -> (Scalars<'a>, Scalars<'a>) {
        let others = self.other.as_ref().map(|it| it.read(fields));
        (self.source.read(fields), others.unwrap_or_default())
    }

    fn holds(&self, fields: &Fields<'_>) -> bool {
        let (found, others) = self.read(fields);
        let holds = self.predicate.holds(&found, &others);
        if !holds && found.iter().any(|it| self.predicate.names_in_any_case(&it)) {
            fields.is_near_miss.set(true);
        }
        holds
    }
}

impl Filter {
    pub(super) fn new(
        conditions: &[Condition],
        type_info: &Arc<TypeInfo>,
        table: Option<&Layout>,
        now: Timestamp,
    ) -> Result<Self, ApiError> {
        let bind = |path| Source::new(path, type_info, table);
        let age = |source: &Source| {
            let column = source.column()?;
            table?
                .is_age(column)
                .then(|| format!("the column {:?}", column.name))
        };
        let (mut tests, mut moving) = (Vec::new(), None);
        for condition in conditions {
            let source = bind(&condition.path)?;
            let other = condition.other.as_ref().map(bind).transpose()?;
            let predicate = condition.predicate(source.column(), now);
            let checked = match age(&source) {
                Some(_) => predicate.check_for_ages(),
                None => predicate.check_for_typos(),
            };
            checked.map_err(ApiError::bad_request)?;
            moving = moving
                .or_else(|| other.iter().chain([&source]).find_map(age))
                .or_else(|| condition.counts_from_now().then(|| "now".into()));
            tests.push(Test {
                source: match predicate.asks_for_presence() {
                    true => source.into_presence(),
                    false => source,
                },
                other,
                predicate: predicate.into(),
            });
        }
        Ok(Self { tests, moving })
    }

    /// See [`Source::remember`].
    pub(super) fn remembering(mut self, recall: Recall<'_>) -> Self {
        for Test { source, other, .. } in &mut self.tests {
            other
                .iter_mut()
                .chain([source])
                .for_each(|it| it.remember(recall));
        }
        self
    }

    /// Fails if objects would enter and leave the match just as time passes, without an event.
    pub(super) fn check_for_watch(&self) -> Result<(), ApiError> {
        match &self.moving {
            Some(what) => Err(ApiError::bad_request(format_args!(
                "a watch can't select by {what}, which changes as time passes; compare a path \
                 such as metadata.creationTimestamp with a time such as 2026-03-01T12:00:00Z"
            ))),
            None => Ok(()),
        }
    }

    /// About how many times it reads an object, at worst.
    fn passes(&self) -> usize {
        let of_test = |test: &Test| {
            let other = test.other.as_ref().map_or(0, Source::passes);
            test.source.passes().max(other)
        };
        self.tests.iter().map(of_test).sum()
    }

    pub(super) fn matches(&self, fields: &Fields<'_>) -> bool {
        self.tests.iter().all(|test| test.holds(fields))
    }
}

/// The conditions of a watch, and its caller's share for holding large objects against them.
pub(crate) struct WatchFilter {
    pub(super) filter: Filter,
    pub(super) share: QueryShare,
}

impl WatchFilter {
    /// The conditions by which the cacher can tell that a change is of no concern.
    pub(crate) fn sieves(&self) -> Vec<Sieve> {
        let tests = self.filter.tests.iter().filter(|it| it.other.is_none());
        let sieve = |test: &Test| Sieve {
            reader: test.source.reader(),
            predicate: test.predicate.clone(),
        };
        tests.map(sieve).collect()
    }

    /// Like [`Change::seen_by`], for a watcher that has this filter beside its `selectors`.
    pub(crate) async fn event<'a>(
        &self,
        change: &'a Change,
        selectors: &Selection,
    ) -> Option<(EventType, &'a Arc<Object>)> {
        let mut objects =
            Vec::from_iter(change.objects().filter(|it| selectors.matches(it)).cloned());
        let length: usize = objects.iter().map(|it| it.item_length()).sum();
        if length.saturating_mul(self.filter.passes()) <= MAX_INLINE_BYTES {
            objects.retain(|it| {
                self.filter
                    .matches(&Fields::of(it, Timestamp::now(), UNPACED))
            });
        } else {
            objects = self.matches_in_pool(&objects).await;
        }
        change.seen_if(|object| objects.iter().any(|it| it.id() == object.id()))
    }

    /// A list would get 429 for want of a turn or of memory. An event waits until it has both.
    async fn matches_in_pool(&self, objects: &[Arc<Object>]) -> Vec<Arc<Object>> {
        loop {
            let (filter, mut objects) = (self.filter.clone(), objects.to_vec());
            let ran = self.share.run(move |work| {
                let now = Timestamp::now();
                objects.retain(|it| {
                    work.may_read(it) && filter.matches(&Fields::of(it, now, work.pace))
                });
                Ok(objects)
            });
            match ran.await {
                Ok((matches, _)) => return matches,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }
}
