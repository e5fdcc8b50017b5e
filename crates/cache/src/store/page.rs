//! One page of a list, with the token that the apiserver would give it.

use super::key;
use crate::{Miss, Object, Query, Snapshot};
use informerd_wire::{
    ContinueToken,
    fields::{self, FieldSelector},
    list::ListMeta,
    options::{List, Selectors, VersionMatch},
    path::is_dns_label,
    selectable::NODE_NAME,
};
use std::sync::Arc;

impl Snapshot {
    pub(crate) async fn page(
        &self,
        namespace: Option<&str>,
        list: &List,
    ) -> Result<(Vec<Arc<Object>>, ListMeta), Miss> {
        let query = Query::new(self.type_info(), namespace, &list.selectors)?;
        let scope = namespace.or_else(|| self.selected_namespace(list));
        let from = list.token.as_ref().map(|token| key(scope, token.key()));
        let limit = list.limit.map_or(usize::MAX, usize::from);
        let objects = self.collect(&query, &from.unwrap_or_default(), limit).await;

        let mut meta = ListMeta {
            version: Some(self.version),
            ..ListMeta::default()
        };
        if let Some(last) = objects.last().filter(|_| objects.len() == limit) {
            let next = format!("{}\0", last.key());
            let scanned = self.scanned_upstream(scope, list)?;
            if self.select(&scanned, &next).next().is_some() {
                // A token begins with a slash if the apiserver's watch cache gave it out. That
                // learned to page at about the time when it learned to stream.
                let type_info = self.type_info();
                let cached = type_info.end_bookmark().is_some() && !type_info.resource.is_event();
                let slash = if cached { "/" } else { "" };
                let start = [slash, &next[key(scope, "").len()..]].concat();
                meta.token = ContinueToken {
                    version: self.version,
                    start,
                }
                .encode();
                meta.remaining =
                    (list.selectors == Selectors::default()).then(|| self.count_from(&next, scope));
            }
        }
        Ok((objects, meta))
    }

    /// The apiserver narrows a first page, and no later one, to the namespace in its selector.
    fn selected_namespace<'a>(&self, list: &'a List) -> Option<&'a str> {
        let selected = list.selectors.fields.required(fields::NAMESPACE)?;
        (self.type_info().namespaced && list.token.is_none() && is_dns_label(selected))
            .then_some(selected)
    }

    /// What the apiserver walks through before it applies the selectors. It gives a token if any
    /// of that follows a full page, matching or not.
    fn scanned_upstream(&self, scope: Option<&str>, list: &List) -> Result<Query, Miss> {
        let (type_info, selected) = (self.type_info(), &list.selectors.fields);
        let by_key = list.token.is_none() && (scope.is_some() || !type_info.namespaced);
        let by_node =
            !matches!(list.at, VersionMatch::Exactly(_)) && type_info.resource.is("", "pods");
        let fields = match [fields::NAME, NODE_NAME].map(|field| selected.required(field)) {
            [Some(name), _] if by_key => FieldSelector::requiring(fields::NAME, name),
            [_, Some(node)] if by_node => FieldSelector::requiring(NODE_NAME, node),
            _ => FieldSelector::default(),
        };
        Query::within(
            type_info,
            scope,
            &Selectors {
                fields,
                ..Selectors::default()
            },
        )
    }
}
