//! What the operator can set for each type.

use informerd_wire::{
    fields::{self, FieldSelector},
    json::Node,
    json_path::JsonPath,
    labels::LabelSelector,
    options::Selectors,
    path::is_dns_label,
    query::Parameters,
};
use itertools::Itertools;
use std::borrow::Cow;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceOptions {
    pub selectors: ListSelectors,
    pub drop_managed_fields: bool,
    pub indexes: Vec<Index>,
    pub role: Role,
}

/// What a cache is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Answering clients.
    #[default]
    Served,
    /// Answering clients with what the registry's [`Filter`](crate::Filter) leaves of each object.
    Filtered,
    /// Telling that filter what to do. No client reads it.
    Input,
    /// Feeding an informer of the library.
    Embedded,
}

/// The selectors of a cache's own list and watch. The default is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListSelectors {
    labels: String,
    fields: String,
    pub(crate) parsed: Selectors,
}

/// Files an object under each value at a path, for `fieldSelector=index.NAME=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub name: String,
    path: JsonPath,
}

impl ListSelectors {
    pub fn new(labels: &str, fields: &str) -> Result<Self, String> {
        let parsed = Selectors {
            labels: LabelSelector::parse(labels)
                .ok_or(format!("{labels:?} is no label selector"))?,
            fields: FieldSelector::parse(fields)
                .ok_or(format!("{fields:?} is no field selector"))?,
        };
        let (labels, fields) = (labels.to_owned(), fields.to_owned());
        Ok(Self {
            labels,
            fields,
            parsed,
        })
    }

    pub fn labels(&self) -> &str {
        &self.labels
    }

    pub fn fields(&self) -> &str {
        &self.fields
    }

    /// The one name that the field selector allows, which authorizers take for the request's.
    pub fn name(&self) -> Option<&str> {
        self.parsed.fields.required(fields::NAME)
    }

    pub fn is_none(&self) -> bool {
        self.parsed == Selectors::default()
    }

    pub(crate) fn add_to(&self, query: &mut Parameters<'_>) {
        for (name, text) in [
            ("labelSelector", &self.labels),
            ("fieldSelector", &self.fields),
        ] {
            if !text.is_empty() {
                query.set(name, text);
            }
        }
    }
}

impl Index {
    const OWNER: &str = "owner";

    pub fn new(name: &str, path: &str) -> Result<Self, String> {
        if name == Self::OWNER {
            return Err("the index owner is built in; choose another name".into());
        }
        if !is_dns_label(&name.to_ascii_lowercase()) {
            return Err(format!(
                "{name:?} can't name an index: use letters, digits and dashes"
            ));
        }
        let path = path
            .parse::<JsonPath>()
            .map_err(|error| error.to_string())?;
        Ok(Self {
            name: name.to_owned(),
            path,
        })
    }

    /// By the uid of each owner.
    pub(crate) fn owner() -> Self {
        Self {
            name: Self::OWNER.into(),
            path: "metadata.ownerReferences[*].uid"
                .parse()
                .expect("it is a path"),
        }
    }

    /// Strings, numbers and booleans count, also as the items of an array.
    pub(crate) fn values<'a>(&self, object: &Node<'a>) -> Vec<Cow<'a, str>> {
        let found =
            self.path
                .all(object)
                .into_iter()
                .flat_map(|node| match node.raw().starts_with('[') {
                    true => node.items().collect(),
                    false => vec![node],
                });
        let scalars = found.filter(|it| !it.raw().starts_with(['{', '[', 'n']));
        scalars
            .map(|it| it.string().unwrap_or(it.raw().into()))
            .unique()
            .collect()
    }
}
