//! One page of a list, with the token that the apiserver would give it: see `PrepareContinueToken`
//! in its `pkg/storage/continue.go`.

use crate::{Object, Scan, Selection, SelectionError, Snapshot, TypeInfo, key};
use informerd_wire::{
    ContinueToken,
    fields::{self, FieldSelector},
    list::ListMeta,
    options::{List, Selectors, VersionMatch},
    path::is_dns_label,
    selectable::NODE_NAME,
};
use std::sync::Arc;

/// One page of a list. Run its [`scan`](Self::scan), and give the matches to [`meta`](Self::meta).
pub struct PageQuery<'a> {
    snapshot: &'a Snapshot,
    list: &'a List,
    /// The namespace that the keys in continue tokens are relative to.
    namespace: Option<&'a str>,
    query: Selection,
}

impl<'a> PageQuery<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        namespace: Option<&'a str>,
        list: &'a List,
    ) -> Result<Self, SelectionError> {
        Ok(Self {
            query: Selection::new(snapshot.type_info(), namespace, &list.selectors)?,
            namespace: namespace.or_else(|| selected_namespace(snapshot.type_info(), list)),
            snapshot,
            list,
        })
    }

    pub fn scan(&self) -> Scan<'_> {
        let from = self
            .list
            .token
            .as_ref()
            .map(|token| key(self.namespace, token.key()));
        Scan::new(
            self.snapshot,
            &self.query,
            &from.unwrap_or_default(),
            self.limit(),
        )
    }

    /// The metadata of the page that holds `objects`.
    pub fn meta(&self, objects: &[Arc<Object>]) -> Result<ListMeta, SelectionError> {
        let Self {
            snapshot,
            list,
            namespace,
            ..
        } = *self;
        let mut meta = ListMeta {
            version: Some(snapshot.version),
            shard: list.selectors.shard.clone(),
            ..ListMeta::default()
        };
        if let Some(last) = objects.last().filter(|_| objects.len() == self.limit()) {
            let next = format!("{}\0", last.key());
            let scanned = self.scanned_upstream()?;
            if snapshot.select(&scanned, &next).next().is_some() {
                // A token begins with a slash if the apiserver's watch cache gave it out. The watch
                // cache learned to page in about the release in which it learned to stream lists.
                let type_info = snapshot.type_info();
                let cached = type_info.end_bookmark().is_some() && !type_info.lacks_watch_cache();
                let slash = if cached { "/" } else { "" };
                let start = [slash, &next[key(namespace, "").len()..]].concat();
                meta.token = ContinueToken {
                    version: snapshot.version,
                    start,
                    is_sharded: meta.shard.is_some(),
                }
                .encode();
                meta.remaining = (list.selectors == Selectors::default())
                    .then(|| snapshot.count_from(&next, namespace));
            }
        }
        Ok(meta)
    }

    fn limit(&self) -> usize {
        self.list.limit.map_or(usize::MAX, usize::from)
    }

    /// The objects that the apiserver scans before it applies selectors. It gives a token if any of
    /// those follows a full page, whether or not that one matches.
    fn scanned_upstream(&self) -> Result<Selection, SelectionError> {
        let Self {
            list, namespace, ..
        } = *self;
        let type_info = self.snapshot.type_info();
        let selected = &list.selectors.fields;
        let by_key = list.token.is_none() && (namespace.is_some() || !type_info.namespaced);
        let by_node =
            !matches!(list.at, VersionMatch::Exactly(_)) && type_info.resource.is("", "pods");
        let fields = match [fields::NAME, NODE_NAME].map(|field| selected.required(field)) {
            [Some(name), _] if by_key => FieldSelector::requiring(fields::NAME, name),
            [_, Some(node)] if by_node => FieldSelector::requiring(NODE_NAME, node),
            _ => FieldSelector::default(),
        };
        Selection::within(
            type_info,
            namespace,
            &Selectors {
                fields,
                ..Selectors::default()
            },
        )
    }
}

/// The apiserver narrows a first page, and no later one, to the namespace in its selector: see
/// `MatchesSingleNamespace` in its `pkg/storage/selection_predicate.go`.
fn selected_namespace<'a>(type_info: &TypeInfo, list: &'a List) -> Option<&'a str> {
    let selected = list.selectors.fields.required(fields::NAMESPACE)?;
    (type_info.namespaced && list.token.is_none() && is_dns_label(selected)).then_some(selected)
}
