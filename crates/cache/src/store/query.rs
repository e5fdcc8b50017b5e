use super::{
    key,
    object::end_of,
    term::{Fact, Term},
};
use crate::{Miss, Object, TypeInfo};
use informerd_wire::{
    fields,
    labels::{LabelSelector, Requirement, Test},
    options::Selectors,
};

/// Selectors, bound to one [`TypeInfo`]. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
    labels: LabelSelector,
    fields: Vec<Comparison>,
    /// One for each requirement that the index can answer, the likely narrowest first.
    pub(super) leads: Vec<Lead>,
    /// Whatever lies in its range of keys and follows its lead, if it has one, is a match.
    is_settled_by_lead: bool,
}

/// Counting the objects under more terms would cost more than it saves.
const MAX_EXCLUDED: usize = 16;

/// What the index knows of every match.
#[derive(Clone, Debug)]
pub(super) enum Lead {
    /// It has one of these terms.
    Any(Vec<Term>),
    /// It has none. This points to some other objects too.
    None(Vec<Term>),
}

#[derive(Clone, Debug)]
struct Comparison {
    field: Field,
    equal: bool,
    value: String,
}

#[derive(Clone, Debug)]
enum Field {
    Name,
    Namespace,
    Selectable(usize),
    Indexed(String),
}

impl Query {
    pub fn new(
        schema: &TypeInfo,
        namespace: Option<&str>,
        selectors: &Selectors,
    ) -> Result<Self, Miss> {
        if !selectors.implies(&schema.tuning.narrowing.selectors) {
            return Err(Miss::OutsideScope);
        }
        Self::within(schema, namespace, selectors)
    }

    /// Selects among the objects that are held, which may be fewer than upstream's.
    pub(super) fn within(
        schema: &TypeInfo,
        namespace: Option<&str>,
        selectors: &Selectors,
    ) -> Result<Self, Miss> {
        let mut leads = Vec::new();
        let mut comparisons = Vec::new();
        for term in selectors.fields.terms() {
            let field = Field::find(schema, &term.field)?;
            let fact = match &field {
                Field::Selectable(index) if schema.indexed_fields().any(|it| it == *index) => {
                    Some(Fact::Field(*index, &term.value))
                }
                Field::Indexed(name) => Some(Fact::Indexed(name, &term.value)),
                _ => None,
            };
            leads.extend(fact.map(|fact| match term.equal {
                true => Lead::Any(vec![fact.into()]),
                false => Lead::None(vec![fact.into()]),
            }));
            let (equal, value) = (term.equal, term.value.clone());
            comparisons.push(Comparison {
                field,
                equal,
                value,
            });
        }
        let mut is_settled_by_lead = leads.len() == comparisons.len() && namespace != Some("");
        let mut presence = Vec::new();
        for Requirement { key, test } in selectors.labels.requirements() {
            let label = |value: &String| Fact::Label(key, value).into();
            let any_value = || vec![Fact::HasLabel(key).into()];
            match test {
                Test::In(values) => leads.push(Lead::Any(values.iter().map(label).collect())),
                Test::NotIn(values) => {
                    let values = values.iter().take(MAX_EXCLUDED);
                    leads.push(Lead::None(values.map(label).collect()));
                }
                Test::Absent => leads.push(Lead::None(any_value())),
                Test::Present | Test::Above(_) | Test::Below(_) => {
                    is_settled_by_lead &= *test == Test::Present;
                    presence.push(Lead::Any(any_value()));
                }
            }
        }
        leads.extend(presence);
        let selected = selectors.fields.required(fields::NAMESPACE);
        Ok(Self {
            namespace: namespace
                .or(selected.filter(|_| schema.namespaced))
                .map(str::to_owned),
            name: selectors.fields.required(fields::NAME).map(str::to_owned),
            labels: selectors.labels.clone(),
            fields: comparisons,
            is_settled_by_lead: is_settled_by_lead && matches!(leads[..], [] | [Lead::Any(_)]),
            leads,
        })
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|it| it == object.namespace())
            && self
                .fields
                .iter()
                .all(|it| it.field.has(object, &it.value) == it.equal)
            && self.labels.matches(|key| object.label(key))
    }

    pub(super) fn requirements(&self) -> usize {
        self.fields.len() + self.labels.requirements().len()
    }

    /// Whether an object in the range of keys, to which a lead has pointed, is a match.
    pub(super) fn confirms(&self, candidate: &Object) -> bool {
        self.is_settled_by_lead || self.matches(candidate)
    }

    /// The first key that a match may have, and the first after that which none has.
    pub(super) fn keys(&self, namespaced: bool) -> (String, Option<String>) {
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

    /// Terms of which every match has one, as few objects as possible having any.
    pub(crate) fn watched_terms(&self) -> Vec<Term> {
        let lead = self.leads.iter().find_map(|lead| match lead {
            Lead::Any(terms) => Some(terms),
            Lead::None(_) => None,
        });
        let fact = match (&self.name, lead, &self.namespace) {
            (Some(name), ..) => Fact::Name(name),
            (_, Some(lead), _) => return lead.clone(),
            (.., Some(namespace)) => Fact::Namespace(namespace),
            _ => Fact::Exists,
        };
        vec![fact.into()]
    }
}

impl Field {
    fn find(schema: &TypeInfo, name: &str) -> Result<Self, Miss> {
        let selectable = schema.fields.iter().position(|it| it.name == name);
        match (name, selectable, name.strip_prefix(fields::INDEX)) {
            (fields::NAME, ..) => Ok(Self::Name),
            (fields::NAMESPACE, ..) if schema.accepts_namespace_selector() => Ok(Self::Namespace),
            (_, Some(index), _) => Ok(Self::Selectable(index)),
            (.., Some(name)) if schema.indexes.iter().any(|it| it.name == name) => {
                Ok(Self::Indexed(name.to_owned()))
            }
            (.., Some(_)) => Err(Miss::UnknownIndex),
            _ => Err(Miss::UnknownField),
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
