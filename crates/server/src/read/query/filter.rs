use super::source::Source;
use crate::request::ApiError;
use informerd_store::{Change, Object, Query, TypeInfo};
use informerd_task::{Busy, run_query};
use informerd_wire::{
    event::EventType,
    list_query::{Condition, Predicate},
    table::{Layout, Timestamp},
};
use std::sync::Arc;

/// A watcher reads this much of a change on its serving thread, which is brief even if all of it is
/// values. It is enough for a few conditions on a pod, whose events thus wait behind no other query.
const MAX_INLINE_BYTES: usize = 64 << 10;

/// The conditions of `where`, bound to one type.
#[derive(Clone)]
pub(crate) struct Filter {
    tests: Vec<(Source, Predicate)>,
    /// The name of a column that it reads, if that tells an age.
    age: Option<String>,
}

impl Filter {
    pub(super) fn new(
        conditions: &[Condition],
        type_info: &Arc<TypeInfo>,
        table: Option<&Layout>,
    ) -> Result<Self, ApiError> {
        let (mut tests, mut age) = (Vec::new(), None);
        for condition in conditions {
            let source = Source::new(&condition.path, type_info, table)?;
            let predicate = condition.predicate(source.column());
            if let Some(column) = source.column()
                && table.is_some_and(|table| table.is_age(column))
            {
                predicate.check_for_ages().map_err(ApiError::bad_request)?;
                age = Some(column.name.clone());
            } else {
                predicate.check_for_typos().map_err(ApiError::bad_request)?;
            }
            tests.push((source, predicate));
        }
        Ok(Self { tests, age })
    }

    /// Fails if objects would enter and leave the match just as time passes, without an event.
    pub(super) fn check_for_watch(&self) -> Result<(), ApiError> {
        match &self.age {
            Some(name) => Err(ApiError::bad_request(format_args!(
                "a watch can't select by the column {name:?}, which changes as time passes; \
                 use a timestamp's path, such as metadata.creationTimestamp"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn matches(&self, object: &Object, now: Timestamp) -> bool {
        let mut tests = self.tests.iter();
        tests.all(|(source, predicate)| predicate.holds(&source.read(object, now)))
    }

    /// Like [`Change::seen_by`], for a watcher that has this filter beside its `selectors`.
    pub(crate) async fn event<'a>(
        &self,
        change: &'a Change,
        selectors: &Query,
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
