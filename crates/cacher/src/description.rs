//! What upstream has said about one type, in a form that can be compared and saved.

use crate::{CacheId, ResourceOptions};
use http::HeaderValue;
use informerd_store::{Index, TypeInfo};
use informerd_wire::{
    Encoding, GroupVersionResource, TypeOrigin,
    json::Node,
    selectable::{self, Field},
    table::{AgeColumns, Layout},
};
use std::sync::OnceLock;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// The apiserver's release, and the one that it emulates. Another release may give the same
    /// objects other defaults and cells.
    pub(crate) release: String,
    pub(crate) kind: String,
    pub(crate) list_kind: String,
    pub(crate) omits_empty_items: bool,
    pub(crate) namespaced: bool,
    pub(crate) is_custom: bool,
    pub(crate) warnings: Vec<Vec<u8>>,
    /// The uid and generation of the type's CRD, if it has one that informerd may read.
    pub(crate) crd: Option<(String, i64)>,
    /// The JSON of that CRD's entry for this API version.
    pub(crate) crd_version: Option<String>,
    /// The JSON of a Table's columns, and of its rows when there are none.
    pub(crate) table: Option<(String, String)>,
    /// The names of the selectable fields that upstream accepts.
    pub(crate) fields: Vec<String>,
}

impl Description {
    pub(crate) fn has_unreadable_crd(&self) -> bool {
        self.is_custom && self.crd.is_none()
    }

    /// The fields that upstream may accept in a selector.
    pub(crate) fn candidate_fields(&self, resource: &GroupVersionResource) -> Vec<Field> {
        match &self.crd_version {
            Some(version) => Node::new(version)
                .each("selectableFields")
                .filter_map(|field| Field::custom(&field.text("jsonPath")?))
                .collect(),
            None if self.is_custom => Vec::new(),
            None => selectable::built_in(resource),
        }
    }

    pub fn type_info(&self, id: &CacheId, options: &ResourceOptions) -> TypeInfo {
        let candidates = self.candidate_fields(&id.resource);
        let field = |name: &String| {
            candidates
                .iter()
                .find(|field| field.name == **name)
                .cloned()
        };
        let warning = |text: &Vec<u8>| HeaderValue::from_bytes(text).ok();
        TypeInfo {
            resource: id.resource.clone(),
            api_version: id.resource.api_version(),
            kind: self.kind.clone(),
            list_kind: self.list_kind.clone(),
            omits_empty_items: self.omits_empty_items,
            namespaced: self.namespaced,
            encoding: id.encoding,
            origin: match self.is_custom {
                true => TypeOrigin::Custom,
                false => TypeOrigin::BuiltIn,
            },
            warnings: self.warnings.iter().filter_map(warning).collect(),
            table: self.layout(&id.resource),
            selectors: options.selectors.clone(),
            drop_managed_fields: options.drop_managed_fields,
            indexes: match (options.role.serves_clients(), id.encoding) {
                (true, Encoding::Json) => [&[Index::owner()], &options.indexes[..]].concat(),
                _ => Vec::new(),
            },
            fields: self.fields.iter().filter_map(field).collect(),
            bookmark: OnceLock::new(),
            end_bookmark: OnceLock::new(),
            watch_cache: Default::default(),
            frozen_at: None,
        }
    }

    /// Returns `None` if the type's Tables can't be reproduced.
    pub(crate) fn layout(&self, resource: &GroupVersionResource) -> Option<Layout> {
        let (columns, no_rows) = self.table.as_ref()?;
        Layout::new(columns, no_rows, |names| match self.is_custom {
            true => AgeColumns::custom(&Node::new(self.crd_version.as_ref()?), names),
            false => {
                AgeColumns::built_in(resource, names).or_else(|| Some(AgeColumns::learned(names)))
            }
        })
    }
}
