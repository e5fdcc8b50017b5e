use super::source::Source;
use crate::request::ApiError;
use informerd_store::{Change, Object, Selection, TypeInfo};
use informerd_task::{Busy, run_query};
use informerd_wire::{
    event::EventType,
    list_query::{Condition, Predicate},
    table::{Layout, Timestamp},
    value::Scalar,
};
use std::sync::Arc;

/// A watcher reads this much of a change on its serving thread, which is brief even if all of it is
/// values. It is enough for a few conditions on a pod, whose events thus wait behind no other query.
const MAX_INLINE_BYTES: usize = 64 << 10;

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
    pub(super) predicate: Predicate,
}

impl Test {
    /// The values on the left side, and those on the right.
    pub(super) fn read(&self, object: &Object, now: Timestamp) -> (Vec<Scalar>, Vec<Scalar>) {
        let others = self.other.as_ref().map(|it| it.read(object, now));
        (self.source.read(object, now), others.unwrap_or_default())
    }

    fn holds(&self, object: &Object, now: Timestamp) -> bool {
        if let Some(must_exist) = self.predicate.existence() {
            return self.source.exists(object, now) == must_exist;
        }
        let (found, others) = self.read(object, now);
        self.predicate.holds(&found, &others)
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
                source,
                other,
                predicate,
            });
        }
        Ok(Self { tests, moving })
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

    pub(super) fn matches(&self, object: &Object, now: Timestamp) -> bool {
        self.tests.iter().all(|test| test.holds(object, now))
    }

    /// Like [`Change::seen_by`], for a watcher that has this filter beside its `selectors`.
    pub(crate) async fn event<'a>(
        &self,
        change: &'a Change,
        selectors: &Selection,
    ) -> Result<Option<(EventType, &'a Arc<Object>)>, Busy> {
        let mut objects =
            Vec::from_iter(change.objects().filter(|it| selectors.matches(it)).cloned());
        let length: usize = objects.iter().map(|it| it.item_length()).sum();
        let keep_matches = move |filter: &Self| {
            objects.retain(|object| filter.matches(object, Timestamp::now()));
            objects
        };
        let matches = if length * self.tests.len() <= MAX_INLINE_BYTES {
            keep_matches(self)
        } else {
            let filter = self.clone();
            run_query(move |_| keep_matches(&filter)).await?
        };
        Ok(change.seen_if(|object| matches.iter().any(|it| it.id() == object.id())))
    }
}
