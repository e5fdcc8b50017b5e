//! `/informerd/diff`: the net difference between two moments of the record.

use super::{
    Window,
    item::{Builder, RawChange, json_of},
    members::Members,
};
use crate::{
    query::{
        access::scope,
        answer::{Answer, ChangeItem, SkipReason},
        coverage::{Coverage, Source},
        error::QueryError,
        items::Room,
        question::Changes,
        service::{Answered, Asker, QueryService},
    },
    query_pool::Work,
    request::ApiError,
};
use informerd_store::{Arrival, Object};
use itertools::{EitherOrBoth, Itertools};
use std::{sync::Arc, time::SystemTime};

impl QueryService {
    /// Each item is an object that differs. The question must have `since`, and no manager.
    pub async fn diff(
        &self,
        asker: &Asker,
        question: Changes,
    ) -> Result<Answered<ChangeItem>, QueryError> {
        let call = self.admit_asker(asker).await?;
        let since = question
            .since
            .ok_or_else(|| ApiError::bad_request("the parameter since is missing"))?
            .0;
        let earlier = call.at(since).await?;
        let until = match question.until_within(asker.info.at) {
            Some(until) => until,
            None => call.logs(&question).await?.now,
        };
        if until < since {
            return Err(ApiError::bad_request("until is earlier than since").into());
        }
        let later = call.at(until).await?;

        let (mut types, root) = call.types_of_changes(&question).await?;
        let namespace = root
            .as_ref()
            .map_or(question.namespace(), |it| scope(it, question.namespace()));
        types.retain(|it| it.named || !it.api.resource.holds_secrets());
        let before = earlier.cover(types.clone(), namespace, None).await?;
        let mut after = later.cover(types.clone(), namespace, None).await?;
        // A part that only the later moment has would look as if all of it had been added.
        let unpaired = Vec::from_iter(
            after
                .sources
                .extract_if(.., |it| counterpart(&before, it).is_none()),
        );
        for source in unpaired {
            let queried = types
                .iter()
                .find(|it| it.takes(&source.snapshot.type_info().resource));
            if let Some(queried) = queried {
                after.skip(queried, source.only_namespace, SkipReason::NotRecorded);
            }
        }
        after.check(false)?;
        if !question.names_types() {
            after.skip_other_types(later.why_not_other_types());
        }

        let window = Window {
            after: Some(since),
            until,
            oldest_first: false,
            shown: question.shown(),
            limit: question.limit.0,
        };
        let both = [before, after].map(Arc::new);
        let members = call
            .members(&question, root.as_ref(), both.to_vec(), &[], &window)
            .await?;
        let builder = Builder {
            scalings: Arc::default(),
            manager: None,
        };
        call.run(move |work| compare(&both, &members, &window, &builder, work))
            .await
    }
}

/// The source that has all that `later` would have had at the earlier moment, and no more.
fn counterpart<'a>(earlier: &'a Coverage, later: &Source) -> Option<&'a Source> {
    let wanted = later.snapshot.type_info();
    earlier.sources.iter().find(|it| {
        let held = it.snapshot.type_info();
        (&held.resource, &held.selectors) == (&wanted.resource, &wanted.selectors)
            && (it.namespace.is_none() || it.namespace == later.namespace)
    })
}

fn compare(
    [earlier, later]: &[Arc<Coverage>; 2],
    members: &Members,
    window: &Window,
    builder: &Builder,
    work: &Work<'_>,
) -> Result<Answer<ChangeItem>, ApiError> {
    let pairs = later
        .sources
        .iter()
        .enumerate()
        .flat_map(|(index, source)| {
            let names = members.of(&source.snapshot.type_info().resource);
            let before = counterpart(earlier, source)
                .into_iter()
                .flat_map(|it| it.snapshot.iter());
            let after = source.snapshot.iter();
            let is_wanted =
                move |it: &&Arc<Object>| source.scope.matches(it) && names.has(it.key());
            let pairs = before
                .filter(is_wanted)
                .merge_join_by(after.filter(is_wanted), |a, b| a.key().cmp(b.key()));
            pairs.map(move |pair| (index, pair))
        });
    let mut folded = vec![0; later.sources.len()];
    let items = pairs
        .take_while(|(_, pair)| work.may_read(pair.clone().reduce(|_, after| after)))
        .filter(|(_, pair)| !matches!(pair, EitherOrBoth::Both(a, b) if a.version() == b.version()))
        .filter_map(|(index, pair)| {
            let change = raw(&later.sources[index], pair, window.until);
            let is_folded = change.is_beyond(window.shown);
            folded[index] += usize::from(is_folded);
            let item = (!is_folded).then(|| builder.item(change, work))??;
            // Several may have had a hand in it.
            Some(ChangeItem {
                manager: None,
                ..item
            })
        });
    let (items, truncated) = Room::new(work, window.limit).fill(items)?;
    let mut answer = later.answer(items, truncated);
    for (covered, folded) in answer.covered.iter_mut().zip(folded) {
        covered.folded = (folded > 0).then_some(folded);
    }
    Ok(answer)
}

fn raw<'a>(
    source: &'a Source,
    pair: EitherOrBoth<&Arc<Object>>,
    time: SystemTime,
) -> RawChange<'a> {
    let type_info = source.snapshot.type_info();
    let version = pair.clone().reduce(|_, after| after).version();
    let (before, after) = pair.left_and_right();
    RawChange {
        resource: &type_info.resource,
        kind: &type_info.kind,
        is_narrowed: type_info.is_narrowed(),
        arrival: Arrival {
            time,
            is_delayed: true,
        },
        version,
        json: [before, after].map(|it| json_of(it?, type_info)),
        author: None,
    }
}
