//! Compares a snapshot with upstream's list at an exact version.

use crate::{ListWatch, items, pages::Pages};
use informerd_store::{MemoryPool, Object, Snapshot, key};
use informerd_task::{YieldBudget, run_blocking};
use informerd_upstream::{Error, Fetched, Purpose};
use informerd_wire::{Malformed, ResourceVersion, list, partial};
use std::{borrow::Cow, fmt, sync::Arc};

/// How much of each object a comparison reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The name, the uid and the resourceVersion.
    Metadata,
    /// The bytes, the Table row, and all that has been read from them.
    Whole,
}

/// How a cache differs from upstream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Difference {
    /// The objects that only upstream has.
    pub missing: usize,
    /// The objects that upstream has in another version, or with other bytes or cells.
    pub outdated: usize,
    /// The objects that only the cache has.
    pub extra: usize,
    /// The key of one missing or outdated object.
    pub(crate) example: Option<String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            missing,
            outdated,
            extra,
            ..
        } = self;
        write!(f, "{missing} missing, {outdated} outdated, {extra} extra")
    }
}

/// One object of upstream's list, and what a snapshot has of it.
pub(crate) struct Listed<'a> {
    pub(crate) namespace: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    pub(crate) held: Held<'a>,
}

pub(crate) enum Held<'a> {
    Same(&'a Arc<Object>),
    Outdated,
    Missing,
}

impl<'a> Held<'a> {
    fn of(snapshot: &'a Snapshot, key: &str, is_same: impl FnOnce(&Object) -> bool) -> Self {
        match snapshot.by_key(key) {
            Some(held) if is_same(held) => Self::Same(held),
            Some(_) => Self::Outdated,
            None => Self::Missing,
        }
    }
}

/// Matches one page of a list of metadata with `snapshot`, by uid and resourceVersion.
pub(crate) fn diff<'a>(
    snapshot: &'a Snapshot,
    page: &'a Fetched,
) -> Result<impl Iterator<Item = Result<Listed<'a>, Malformed>>, Malformed> {
    let items = list::items(page.document()?)?;
    Ok(items.into_iter().map(|item| {
        let listed = item.metadata()?;
        let held = Held::of(
            snapshot,
            &key(Some(&listed.namespace), &listed.name),
            |held| Some(held.version()) == listed.version && held.uid() == listed.uid,
        );
        Ok(Listed {
            namespace: listed.namespace,
            name: listed.name,
            held,
        })
    }))
}

/// Whether a list of metadata, which is all in `page`, has exactly the objects of `snapshot`.
pub(crate) fn lists_the_same(snapshot: &Snapshot, page: &Fetched) -> Result<bool, Malformed> {
    let mut count = 0;
    for listed in diff(snapshot, page)? {
        match listed?.held {
            Held::Same(_) => count += 1,
            Held::Outdated | Held::Missing => return Ok(false),
        }
    }
    Ok(count == snapshot.len())
}

/// Returns `None` if the collection at `path` had exactly the objects of `snapshot` at `version`.
pub(crate) async fn compare(
    upstream: &impl ListWatch,
    path: String,
    snapshot: &Snapshot,
    version: ResourceVersion,
    depth: Depth,
) -> Result<Option<Difference>, Error> {
    let type_info = snapshot.type_info();
    let (mut query, accept) = match depth {
        Depth::Metadata => (type_info.selectors.query(), partial::ACCEPT_LIST),
        Depth::Whole => (items::query(type_info), items::accept(type_info)),
    };
    query.set("resourceVersion", version);
    query.set("resourceVersionMatch", "Exact");
    let usual_size = snapshot.size() / snapshot.len().max(1);
    let mut pages = Pages::sized_for(upstream, Purpose::Check, path, query, accept, usual_size);
    let mut difference = Difference {
        extra: snapshot.len(),
        ..Difference::default()
    };
    while let Some(page) = pages.next().await? {
        let mut budget = YieldBudget::default();
        if depth == Depth::Metadata {
            for listed in diff(snapshot, &page.fetched)? {
                budget.maybe_yield().await;
                let Listed {
                    namespace,
                    name,
                    held,
                } = listed?;
                difference.add(&held, || key(Some(&namespace), &name));
            }
            continue;
        }
        let type_info = type_info.clone();
        let decode = move || items::page(&type_info, &page.fetched, &MemoryPool::default());
        let objects = match run_blocking(decode).await {
            Err(Error::OtherColumns) => return Ok(Some(Difference::all_outdated(snapshot))),
            objects => objects?,
        };
        for listed in objects {
            budget.maybe_yield().await;
            let held = Held::of(snapshot, listed.key(), |held| is_same(held, &listed));
            difference.add(&held, || listed.key().into());
        }
    }
    Ok(Some(difference).filter(|difference| *difference != Difference::default()))
}

/// Whether every read of `held` gives what it would of `listed`, before any transform.
pub(crate) fn is_same(held: &Object, listed: &Object) -> bool {
    let original = held.original();
    let held = original.as_deref().unwrap_or(held);
    held == listed
        && held.version() == listed.version()
        && held.metadata(|held| listed.metadata(|listed| held == listed))
}

impl Difference {
    fn all_outdated(snapshot: &Snapshot) -> Self {
        Self {
            outdated: snapshot.len(),
            ..Self::default()
        }
    }

    /// Counts one of upstream's objects. `extra` begins as the number of all held objects.
    fn add(&mut self, held: &Held<'_>, key: impl FnOnce() -> String) {
        if !matches!(held, Held::Missing) {
            self.extra = self.extra.saturating_sub(1);
        }
        match held {
            Held::Same(_) => return,
            Held::Outdated => self.outdated += 1,
            Held::Missing => self.missing += 1,
        }
        self.example = Some(key());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;
    use informerd_wire::{
        Document,
        json::Node,
        table::{AgeColumns, Layout},
    };
    use serde_json::json;

    #[test]
    fn a_cell_makes_a_difference_unless_it_is_an_age() {
        let columns = r#"[{"name":"Status"},{"name":"Age"}]"#;
        let ages = |names: &[String]| AgeColumns::built_in(&cache_id().resource, names);
        let layout = Layout::new(columns, "null", ages).unwrap();
        let with_cells = |cells: [&str; 2]| {
            let mut pod = pod_json("a", 2);
            pod["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
            let row = json!({"cells": cells, "object": pod}).to_string();
            let row = Node::new(&row);
            let cells = layout.row(&row, row.get("object").unwrap()).ok();
            let pod = Document::Json(row.into_member("object").unwrap());
            Object::new(&type_info(), &pod, cells, &MemoryPool::default()).unwrap()
        };
        let held = with_cells(["Completed", "5s"]);
        assert!(is_same(&held, &with_cells(["Completed", "3h"])));
        assert!(!is_same(&held, &with_cells(["Error", "5s"])));
    }
}
