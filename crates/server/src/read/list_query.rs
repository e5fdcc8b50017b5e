//! Answers `where`, `sortBy` and `countBy`.

mod fields;
mod filter;
mod scan;
mod source;
mod survey;
mod top;

pub(super) use self::filter::WatchFilter;

use self::{
    filter::Filter,
    scan::{Page, Scan},
    source::{Recall, Source},
};
use super::{ReadError, Selected, chunk::CHUNK, render::now};
use crate::{
    query_pool::QueryShare,
    request::{ApiError, Response, warning},
};
use bytes::Bytes;
use http::header;
use informerd_cacher::{MemoSpan, Miss};
use informerd_store::{Object, Selection, Snapshot};
use informerd_wire::{
    accept::Representation,
    list::{ListEnvelope, ListMeta},
    list_query::{Count, CountsForm, ListQuery, Order, Position, QueryPath},
    options::Selectors,
    table::{Layout, Timestamp},
};
use std::{iter, mem, sync::Arc};

/// The answer to a LIST.
pub(super) async fn list(
    selected: &Selected<'_>,
    selectors: &Selectors,
    query: &ListQuery,
    share: QueryShare,
) -> Result<Response, ReadError> {
    let snapshot = &selected.cached.snapshot;
    let position = query
        .position()
        .cloned()
        .unwrap_or_else(|| first_page(snapshot));
    if position.sequence != snapshot.sequence {
        return Err(Miss::PastVersion.into());
    }
    let scan = Scan {
        snapshot: snapshot.clone(),
        selectors: Selection::new(snapshot.type_info(), selected.namespace, selectors)
            .map_err(Miss::from)?,
        filter: filter(selected, query, position.time())?
            .remembering(recall(selected, MemoSpan::Cache)),
        position,
        limit: query.limit.map_or(usize::MAX, usize::from),
        saw_near_miss: Arc::default(),
    };
    let sort = match &query.order {
        Order::Keys => None,
        Order::Sorted(sort_by) => Some((sort_by.clone(), source(selected, &sort_by.path)?)),
        Order::Counted(path) => {
            return counts(selected, scan, source(selected, path)?, query, share).await;
        }
    };
    let page = || async {
        let (scan, sort) = (scan.clone(), sort.clone());
        let scanned = share.run(move |work| {
            let source = sort.as_ref().map(|(_, source)| source);
            scan.with_warnings(source, work, || match &sort {
                Some((by, source)) => scan.sorted(by, source, work),
                None => Ok(scan.in_key_order(work)),
            })
        });
        let ((page, warnings), _) = scanned.await?;
        let (objects, meta) = with_meta(selected, query, page);
        Ok((objects, (meta, warnings)))
    };
    let (mut objects, (meta, warnings), buffers) = selected.select(scan.limit, page).await?;
    if sort.is_none() {
        selected.renderer.rank(&mut objects);
    }
    let shard = selectors.shard.clone();
    let meta = ListMeta { shard, ..meta };
    let response = selected.respond(objects, &meta, buffers).await;
    Ok(with_warnings(response, &warnings))
}

/// The filter for the initial state and the changes of a WATCH.
pub(super) fn for_watch(
    selected: &Selected<'_>,
    query: &ListQuery,
    share: QueryShare,
) -> Result<WatchFilter, ApiError> {
    let filter = filter(selected, query, now(selected.renderer.type_info()))?;
    filter.check_for_watch()?;
    let filter = filter.remembering(recall(selected, MemoSpan::LatestChanges));
    Ok(WatchFilter { filter, share })
}

/// Also returns the warnings.
pub(super) async fn initial_state(
    selected: &Selected<'_>,
    selectors: &Selection,
    WatchFilter { filter, share }: &WatchFilter,
) -> Result<(Vec<Arc<Object>>, Vec<String>), ApiError> {
    let scan = Scan {
        snapshot: selected.cached.snapshot.clone(),
        selectors: selectors.clone(),
        filter: filter
            .clone()
            .remembering(recall(selected, MemoSpan::Cache)),
        position: first_page(&selected.cached.snapshot),
        limit: usize::MAX,
        saw_near_miss: Arc::default(),
    };
    let scanned =
        share.run(move |work| scan.with_warnings(None, work, || Ok(scan.in_key_order(work))));
    let ((page, warnings), _) = scanned.await?;
    Ok((page.items, warnings))
}

async fn counts(
    selected: &Selected<'_>,
    scan: Scan,
    source: Source,
    query: &ListQuery,
    share: QueryShare,
) -> Result<Response, ReadError> {
    let form = match (selected.renderer.representation(), source.column()) {
        (Representation::Table(_), Some(column)) => CountsForm::Table(column.name.clone()),
        (Representation::Table(_), None) => CountsForm::Table("Value".into()),
        _ => CountsForm::Plain,
    };
    let encoder = selected.encoder.clone();
    let counted = share.run(move |work| {
        let (page, warnings) =
            scan.with_warnings(Some(&source), work, || scan.counted(&source, work))?;
        let largest = page.items.iter().map(Count::length).max();
        work.budget()
            .take(encoder.buffer_size(page.items.len(), largest.unwrap_or(0)))?;
        Ok((page, warnings))
    });
    let ((page, warnings), reservation) = counted.await?;
    let (counts, meta) = with_meta(selected, query, page);
    let chunks = chunks(form.envelope(&meta), form, counts);
    let response = selected.encoder.respond(chunks.map(Ok), reservation).await;
    Ok(with_warnings(response, &warnings))
}

pub(super) fn with_warnings(mut response: Response, warnings: &[String]) -> Response {
    for text in warnings {
        response
            .headers_mut()
            .append(header::WARNING, warning(text));
    }
    response
}

fn chunks(
    ListEnvelope { mut head, tail }: ListEnvelope,
    form: CountsForm,
    counts: Vec<Count>,
) -> impl Iterator<Item = Bytes> {
    let (mut counts, mut tail) = (counts.into_iter().enumerate(), Some(tail));
    iter::from_fn(move || {
        let mut chunk = mem::take(&mut head);
        while chunk.len() < CHUNK {
            let Some((index, count)) = counts.next() else {
                chunk.extend(tail.take()?);
                break;
            };
            chunk.extend((index > 0).then_some(b','));
            form.put(&count, &mut chunk);
        }
        Some(chunk.into())
    })
}

fn first_page(snapshot: &Snapshot) -> Position {
    Position {
        sequence: snapshot.sequence,
        second: now(snapshot.type_info()).as_second(),
        ..Position::default()
    }
}

/// Keeps the snapshot for the next page, if there is one.
fn with_meta<T>(selected: &Selected<'_>, query: &ListQuery, page: Page<T>) -> (Vec<T>, ListMeta) {
    let snapshot = &selected.cached.snapshot;
    if page.next.is_some() {
        selected.cache.hold_for_paging(snapshot);
    }
    let token = page.next.map(|next| query.token(snapshot.version(), next));
    let meta = ListMeta {
        version: Some(snapshot.version()),
        token: token.unwrap_or_default(),
        remaining: page.remaining,
        ..ListMeta::default()
    };
    (page.items, meta)
}

fn filter(selected: &Selected<'_>, query: &ListQuery, now: Timestamp) -> Result<Filter, ApiError> {
    let type_info = selected.cached.snapshot.type_info();
    Filter::new(&query.conditions, type_info, table(selected), now)
}

fn source(selected: &Selected<'_>, path: &QueryPath) -> Result<Source, ApiError> {
    let mut source = Source::new(path, selected.cached.snapshot.type_info(), table(selected))?;
    source.remember(recall(selected, MemoSpan::Cache));
    Ok(source)
}

fn recall<'a>(selected: &'a Selected<'_>, span: MemoSpan) -> Recall<'a> {
    Recall {
        memory: selected.memory,
        snapshot: &selected.cached.snapshot,
        span,
    }
}

fn table<'a>(selected: &'a Selected<'_>) -> Option<&'a Layout> {
    let table = selected.cached.snapshot.type_info().table.as_ref();
    table.filter(|_| selected.has_table)
}
