//! `/informerd/changes`: what the record holds, or else the caches' histories, the latest first.

mod family;
mod history;
mod item;
mod members;
mod net;
mod recorded;
mod types;
mod watch;

use self::{item::Builder, recorded::RecordedType};
use super::{
    access::scope,
    answer::{Answer, ChangeItem},
    coverage::Coverage,
    error::QueryError,
    question::{Changes, Subject},
    service::{Answered, Asker, Call, QueryService},
};
use crate::{auth::Grant, moment::timestamp, request::ApiError};
use informerd_cacher::{Miss, QueriedType, TypeRead, past::ChangeClass};
use informerd_wire::Encoding;
use jiff::Timestamp;
use std::{sync::Arc, time::SystemTime};

/// The changes that a question is about, apart from their objects.
#[derive(Clone)]
struct Window {
    /// `None` for all that is known.
    after: Option<SystemTime>,
    until: SystemTime,
    oldest_first: bool,
    /// The changes of a later class are left out.
    shown: ChangeClass,
    limit: usize,
}

/// The types of a question, by where their changes are read.
struct Logs {
    /// Its sources are read from their histories.
    coverage: Coverage,
    recorded: Vec<RecordedType>,
    /// The type of the object whose family is asked about.
    root: Option<QueriedType>,
    /// What the caches have seen before this time is in the histories and the record.
    now: SystemTime,
}

impl QueryService {
    pub async fn changes(
        &self,
        asker: &Asker,
        question: Changes,
    ) -> Result<Answered<ChangeItem>, QueryError> {
        let call = self.admit_asker(asker).await?;
        Ok(call.changes(&question, false).await?.0)
    }
}

impl Changes {
    /// The question's end, which can't be after the `moment` that it is asked at.
    pub(super) fn until_within(&self, moment: Option<SystemTime>) -> Option<SystemTime> {
        self.until.map(|it| it.0).into_iter().chain(moment).min()
    }

    fn shown(&self) -> ChangeClass {
        match (&self.manager, &self.subject) {
            // No change of such a manager has a later class.
            (Some(manager), _) if ChangeClass::is_by_hand(&manager.0) => ChangeClass::Direct,
            (Some(_), _) => ChangeClass::Status,
            _ if !self.fold => ChangeClass::Status,
            // Whoever names a type or an owner asks about what controllers have made too.
            (None, Subject::Types(types, None)) if types.0.is_empty() => ChangeClass::Direct,
            (None, Subject::Objects(_)) => ChangeClass::Direct,
            _ => ChangeClass::Controlled,
        }
    }

    fn namespace(&self) -> Option<&str> {
        self.namespace.as_ref().map(|it| &*it.0)
    }

    /// The name that every object has.
    fn name(&self) -> Option<&str> {
        match &self.subject {
            Subject::Types(_, name) => name.as_ref().map(|it| &*it.0),
            Subject::Family(..) | Subject::Objects(_) => None,
        }
    }

    fn names_types(&self) -> bool {
        matches!(&self.subject, Subject::Types(types, _) if !types.0.is_empty())
    }
}

impl Call<'_> {
    /// Also returns the time up to which it has looked.
    async fn changes(
        &self,
        question: &Changes,
        oldest_first: bool,
    ) -> Result<(Answered<ChangeItem>, SystemTime), ApiError> {
        let began = SystemTime::now();
        let logs = self.logs(question).await?;
        // A watch never looks back, so it must not pass a time whose changes it may have missed: a
        // history is read at some time after `began`, and the record's disk may be slow.
        let record = self.service.record.as_ref();
        let now = match record.filter(|_| !logs.recorded.is_empty()) {
            _ if !oldest_first => logs.now,
            Some(record) => began.min(record.written_until()),
            None => began,
        };
        let until = question.until_within(self.asker.info.at);
        let window = Window {
            after: question.since.map(|it| it.0),
            until: until.map_or(now, |it| it.min(now)),
            oldest_first,
            shown: question.shown(),
            limit: question.limit.0,
        };
        if until.is_some_and(|it| window.after > Some(it)) {
            return Err(ApiError::bad_request("until is earlier than since"));
        }
        let Logs {
            coverage,
            recorded,
            root,
            ..
        } = logs;
        let coverage = Arc::new(coverage);
        let names = self
            .members(
                question,
                root.as_ref(),
                vec![coverage.clone()],
                &recorded,
                &window,
            )
            .await?;
        let builder = Builder {
            scalings: self.service.scalings.clone(),
            manager: question.manager.as_ref().map(|it| it.0.clone()),
        };
        let mut answered = self
            .changes_in_histories(coverage, &names, &window, &builder)
            .await?;
        let last = answered.answer.items.last().map(|it| it.time);
        let histories_end = last.filter(|_| answered.answer.truncated);
        let records_end = self
            .add_recorded(&mut answered, recorded, &names, &window, &builder)
            .await?;
        let end = order(&mut answered.answer, &window, [histories_end, records_end]);
        finish(
            &mut answered.answer,
            &window,
            question.fold && question.manager.is_none(),
        );
        Ok((answered, end.map_or(window.until, SystemTime::from)))
    }

    /// Settles the question's types, and waits until their caches have the writes so far.
    async fn logs(&self, question: &Changes) -> Result<Logs, ApiError> {
        let (types, root) = self.types_of_changes(question).await?;
        let namespace = root
            .as_ref()
            .map_or(question.namespace(), |it| scope(it, question.namespace()));
        let (allowed, mut coverage) = self.permit(types, namespace).await?;
        let reads = self.read_all(&allowed, namespace, question.name()).await;
        let now = SystemTime::now();
        let spans = match &self.service.record {
            Some(record) => record.spans(now).await,
            None => Vec::new(),
        };
        let mut recorded = Vec::new();
        for ((queried, grant), reads) in allowed.into_iter().zip(reads) {
            match RecordedType::find(&queried, scope(&queried, namespace), &spans) {
                Some(found) => recorded.push(found),
                None => self.add_histories(&mut coverage, &queried, grant, namespace, reads?),
            }
        }
        coverage.check(!recorded.is_empty())?;
        if !question.names_types() {
            coverage.skip_other_types(self.why_not_other_types());
        }
        Ok(Logs {
            coverage,
            recorded,
            root,
            now,
        })
    }

    /// A history is as true in an outage as before it, so it is read whatever `--serve-stale` says.
    fn add_histories(
        &self,
        coverage: &mut Coverage,
        queried: &QueriedType,
        grant: Grant,
        namespace: Option<&str>,
        mut reads: Vec<TypeRead>,
    ) {
        let registry = &self.service.caches.registry;
        for read in reads
            .iter_mut()
            .filter(|it| matches!(it.result, Err(Miss::Stale)))
        {
            let cacher = registry.find(
                &queried.api.resource,
                read.namespace.as_deref(),
                Encoding::Json,
            );
            let last = cacher.and_then(|it| Some((it.clone(), it.read_in_outage()?)));
            read.result = last.ok_or(Miss::Stale);
        }
        coverage.add(queried, grant, namespace, reads);
    }
}

/// Puts the items of all types in one order. It cuts them at the limit, or where the first of two
/// sources `ends` short, and returns that time.
fn order(
    answer: &mut Answer<ChangeItem>,
    window: &Window,
    ends: [Option<Timestamp>; 2],
) -> Option<Timestamp> {
    let rank = |time: Timestamp| time.as_nanosecond() * if window.oldest_first { 1 } else { -1 };
    answer.items.sort_by_key(|it| rank(it.time));
    let at_limit = (answer.items.len() > window.limit).then(|| answer.items[window.limit - 1].time);
    let end = ends
        .into_iter()
        .flatten()
        .chain(at_limit)
        .min_by_key(|it| rank(*it))?;
    answer.items.retain(|it| rank(it.time) <= rank(end));
    answer.items.truncate(window.limit);
    answer.truncated = true;
    Some(end)
}

/// Says whether the items are all that there are.
fn finish(answer: &mut Answer<ChangeItem>, window: &Window, counts_folded: bool) {
    answer.covered.sort_by(|a, b| a.resource.cmp(&b.resource));
    answer.complete &= !answer.truncated;
    for covered in &mut answer.covered {
        covered.folded.take_if(|_| !counts_folded);
        answer.complete &= window
            .after
            .is_some_and(|it| covered.since <= Some(timestamp(it)))
            && covered.gaps.is_empty();
    }
}
