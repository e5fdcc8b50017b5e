//! The changes that the caches hold in memory.

use super::{
    Window,
    item::{Builder, RawChange, json_of},
    members::Members,
};
use crate::{
    authors::Authors,
    moment::timestamp,
    query::{
        answer::{Answer, ChangeItem},
        coverage::{Coverage, Source},
        items::Room,
        service::{Answered, Call},
    },
    query_pool::Work,
    request::ApiError,
};
use informerd_store::Change;
use itertools::{Either, Itertools};
use std::sync::Arc;

impl Call<'_> {
    pub(super) async fn changes_in_histories(
        &self,
        coverage: Arc<Coverage>,
        members: &Members,
        window: &Window,
        builder: &Builder,
    ) -> Result<Answered<ChangeItem>, ApiError> {
        let scan = Scan {
            coverage,
            members: members.clone(),
            window: window.clone(),
            builder: builder.clone(),
            authors: self.service.authors.clone(),
        };
        let (answer, reservation) = self.work(move |work| scan.run(work)).await?;
        Ok(Answered {
            answer,
            reservation,
        })
    }
}

struct Scan {
    coverage: Arc<Coverage>,
    members: Members,
    window: Window,
    builder: Builder,
    authors: Arc<Authors>,
}

impl Scan {
    fn run(&self, work: &Work<'_>) -> Result<Answer<ChangeItem>, ApiError> {
        let (sources, window) = (&self.coverage.sources, &self.window);
        let histories = sources.iter().enumerate().map(|(index, source)| {
            let names = self.members.of(&source.snapshot.type_info().resource);
            let changes = source.cacher.changes_before(&source.snapshot);
            changes
                .take_while(move |it| {
                    (work.pace)(size_of::<Change>()) && Some(it.arrival.time) > window.after
                })
                .filter(move |it| it.arrival.time <= window.until)
                .filter(move |it| {
                    it.objects()
                        .any(|it| source.scope.matches(it) && names.has(it.key()))
                })
                .map(move |change| (index, change))
        });
        let changes = histories.kmerge_by(|(_, a), (_, b)| a.arrival.time > b.arrival.time);
        let changes = match window.oldest_first {
            true => Either::Left(changes.collect_vec().into_iter().rev()),
            false => Either::Right(changes),
        };
        let mut folded = vec![0; sources.len()];
        let items = changes
            .take_while(|(_, change)| change.objects().all(|it| work.may_read(it)))
            .filter_map(|(index, change)| {
                let change = self.raw(&sources[index], &change);
                let is_folded = change.is_beyond(window.shown);
                folded[index] += usize::from(is_folded);
                (!is_folded).then(|| self.builder.item(change, work))?
            });
        let (items, truncated) = Room::new(work, window.limit).fill(items)?;

        let mut answer = self.coverage.answer(items, truncated);
        for ((covered, source), folded) in answer.covered.iter_mut().zip(sources).zip(folded) {
            covered.since = Some(timestamp(
                source.cacher.history_since(source.namespace.as_deref()),
            ));
            covered.folded = Some(folded);
        }
        Ok(answer)
    }

    fn raw<'a>(&self, source: &'a Source, change: &Change) -> RawChange<'a> {
        let type_info = source.snapshot.type_info();
        RawChange {
            resource: &type_info.resource,
            kind: &type_info.kind,
            is_narrowed: type_info.is_narrowed(),
            arrival: change.arrival,
            version: change.version,
            json: [&change.before, &change.after].map(|it| json_of(it.as_ref()?, type_info)),
            author: self.authors.of(&type_info.resource, change),
        }
    }
}
