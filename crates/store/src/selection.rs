use crate::{
    Object, TypeInfo,
    index_key::{IndexHash, IndexKey},
    key,
    object::end_of,
};
use informerd_wire::{
    fields,
    labels::{LabelSelector, Requirement, Test},
    options::Selectors,
    shard::Shard,
};

/// Selectors, bound to one [`TypeInfo`]. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub(crate) namespace: Option<String>,
    pub(crate) name: Option<String>,
    labels: LabelSelector,
    shard: Option<Shard>,
    pub(crate) fields: Vec<Comparison>,
    /// A scan for each requirement that the index can answer, the likely narrowest first.
    pub(crate) index_scans: Vec<IndexScan>,
    /// The range of keys and the index scan decide a match, so no object needs a further check.
    is_settled_by_index: bool,
}

/// Why a store can't evaluate selectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectionError {
    #[error("the selectors match objects that the store doesn't hold")]
    OutsideScope,
    #[error("the type has no such selectable field")]
    UnknownField,
    #[error("the type has no such index")]
    UnknownIndex,
}

/// Counting the objects under more index entries would cost more than it saves.
const MAX_EXCLUDED: usize = 16;

/// A way to find a query's candidates in the index.
#[derive(Clone, Debug)]
pub(crate) enum IndexScan {
    /// A match is in one of these index entries.
    Any(Vec<IndexHash>),
    /// A match is in none of these entries. The scan may yield non-matches, so check each.
    None(Vec<IndexHash>),
}

#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    pub(crate) field: Field,
    pub(crate) equal: bool,
    pub(crate) value: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Field {
    Name,
    Namespace,
    Selectable(usize),
    Indexed(String),
}

impl Selection {
    pub fn new(
        type_info: &TypeInfo,
        namespace: Option<&str>,
        selectors: &Selectors,
    ) -> Result<Self, SelectionError> {
        if !selectors.implies(&type_info.selectors.parsed) {
            return Err(SelectionError::OutsideScope);
        }
        Self::within(type_info, namespace, selectors)
    }

    /// Selects among the objects that are held, which may be fewer than upstream's.
    pub fn within(
        type_info: &TypeInfo,
        namespace: Option<&str>,
        selectors: &Selectors,
    ) -> Result<Self, SelectionError> {
        let mut index_scans = Vec::new();
        let mut comparisons = Vec::new();
        for term in selectors.fields.terms() {
            let field = Field::find(type_info, &term.field)?;
            let index_key = match &field {
                Field::Selectable(index) if type_info.indexed_fields().any(|it| it == *index) => {
                    Some(IndexKey::Field(*index, &term.value))
                }
                Field::Indexed(name) => Some(IndexKey::Indexed(name, &term.value)),
                _ => None,
            };
            index_scans.extend(index_key.map(|index_key| match term.equal {
                true => IndexScan::Any(vec![index_key.into()]),
                false => IndexScan::None(vec![index_key.into()]),
            }));
            let (equal, value) = (term.equal, term.value.clone());
            comparisons.push(Comparison {
                field,
                equal,
                value,
            });
        }
        let mut is_settled_by_index = index_scans.len() == comparisons.len()
            && namespace != Some("")
            && selectors.shard.is_none();
        let mut presence = Vec::new();
        for Requirement { key, test } in selectors.labels.requirements() {
            let label = |value: &String| IndexKey::Label(key, value).into();
            let any_value = || vec![IndexKey::HasLabel(key).into()];
            match test {
                Test::In(values) => {
                    index_scans.push(IndexScan::Any(values.iter().map(label).collect()))
                }
                Test::NotIn(values) => {
                    let values = values.iter().take(MAX_EXCLUDED);
                    index_scans.push(IndexScan::None(values.map(label).collect()));
                }
                Test::Absent => index_scans.push(IndexScan::None(any_value())),
                Test::Present | Test::Above(_) | Test::Below(_) => {
                    is_settled_by_index &= *test == Test::Present;
                    presence.push(IndexScan::Any(any_value()));
                }
            }
        }
        index_scans.extend(presence);
        let selected = selectors.fields.required(fields::NAMESPACE);
        Ok(Self {
            namespace: namespace
                .or(selected.filter(|_| type_info.namespaced))
                .map(str::to_owned),
            name: selectors.fields.required(fields::NAME).map(str::to_owned),
            labels: selectors.labels.clone(),
            shard: selectors.shard.clone(),
            fields: comparisons,
            is_settled_by_index: is_settled_by_index
                && matches!(index_scans[..], [] | [IndexScan::Any(_)]),
            index_scans,
        })
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|it| it == object.namespace())
            && self.fields.iter().all(|comparison| {
                comparison.field.has(object, &comparison.value) == comparison.equal
            })
            && self.labels.matches(|key| object.label(key))
            && self
                .shard
                .as_ref()
                .is_none_or(|it| it.holds(object.namespace(), object.uid()))
    }

    pub(crate) fn requirements(&self) -> usize {
        self.fields.len()
            + self.labels.requirements().len()
            + self.shard.as_ref().map_or(0, Shard::requirements)
    }

    /// Whether an object in the range of keys, which an index scan has yielded, is a match.
    pub(crate) fn confirms(&self, candidate: &Object) -> bool {
        self.is_settled_by_index || self.matches(candidate)
    }

    /// The first key that a match may have, and the first after that which none has.
    pub(crate) fn keys(&self, namespaced: bool) -> (String, Option<String>) {
        let namespace = self.namespace.as_deref().filter(|it| !it.is_empty());
        match &self.name {
            Some(name) if namespace.is_some() || !namespaced => {
                let only = key(namespace, name);
                let next = format!("{only}\0");
                (only, Some(next))
            }
            _ => (key(namespace, ""), namespace.map(end_of)),
        }
    }

    /// Whether an object with this namespace and name could match, whatever else it holds.
    pub fn may_match(&self, namespace: &str, name: &str) -> bool {
        let allows = |wanted: &Option<String>, found| {
            wanted
                .as_deref()
                .is_none_or(|wanted| wanted.is_empty() || wanted == found)
        };
        allows(&self.namespace, namespace) && allows(&self.name, name)
    }
}

impl Field {
    fn find(type_info: &TypeInfo, name: &str) -> Result<Self, SelectionError> {
        let selectable = type_info.fields.iter().position(|it| it.name == name);
        match (name, selectable, name.strip_prefix(fields::INDEX)) {
            (fields::NAME, ..) => Ok(Self::Name),
            (fields::NAMESPACE, ..) if type_info.accepts_namespace_selector() => {
                Ok(Self::Namespace)
            }
            (_, Some(index), _) => Ok(Self::Selectable(index)),
            (.., Some(name)) if type_info.indexes.iter().any(|it| it.name == name) => {
                Ok(Self::Indexed(name.to_owned()))
            }
            (.., Some(_)) => Err(SelectionError::UnknownIndex),
            _ => Err(SelectionError::UnknownField),
        }
    }

    fn has(&self, object: &Object, value: &str) -> bool {
        match self {
            Self::Name => object.name() == value,
            Self::Namespace => object.namespace() == value,
            Self::Selectable(index) => object.field(*index) == value,
            Self::Indexed(name) => object.indexed().any(|it| it == (name, value)),
        }
    }
}
