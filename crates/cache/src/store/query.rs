use super::{
    key,
    term::{Fact, Term},
};
use crate::{Miss, Object, Schema};
use informerd_wire::{
    fields,
    labels::{LabelSelector, Test},
    options::Selectors,
};

/// Selectors, bound to one [`Schema`]. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
    labels: LabelSelector,
    fields: Vec<Comparison>,
    /// For each requirement that the index can answer, the terms of which a match has one.
    pub(super) leads: Vec<Vec<Term>>,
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
        schema: &Schema,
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
        schema: &Schema,
        namespace: Option<&str>,
        selectors: &Selectors,
    ) -> Result<Self, Miss> {
        let mut leads = Vec::new();
        let mut comparisons = Vec::new();
        for term in selectors.fields.terms() {
            let field = Field::find(schema, &term.field)?;
            match &field {
                Field::Selectable(index)
                    if term.equal && schema.indexed_fields().any(|it| it == *index) =>
                {
                    leads.push(vec![Fact::Field(*index, &term.value).into()]);
                }
                Field::Indexed(name) if term.equal => {
                    leads.push(vec![Fact::Indexed(name, &term.value).into()]);
                }
                _ => {}
            }
            let (equal, value) = (term.equal, term.value.clone());
            comparisons.push(Comparison {
                field,
                equal,
                value,
            });
        }
        let mut presence = Vec::new();
        for requirement in selectors.labels.requirements() {
            let key = &requirement.key;
            match &requirement.test {
                Test::In(values) => {
                    leads.push(
                        values
                            .iter()
                            .map(|it| Fact::Label(key, it).into())
                            .collect(),
                    );
                }
                Test::Present | Test::Above(_) | Test::Below(_) => {
                    presence.push(vec![Fact::HasLabel(key).into()]);
                }
                Test::Absent | Test::NotIn(_) => {}
            }
        }
        leads.extend(presence);
        leads.truncate(MOST_LEADS);
        let selected = selectors.fields.required(fields::NAMESPACE);
        Ok(Self {
            namespace: namespace
                .or(selected.filter(|_| schema.namespaced))
                .map(str::to_owned),
            name: selectors.fields.required(fields::NAME).map(str::to_owned),
            labels: selectors.labels.clone(),
            fields: comparisons,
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

    /// What the key of every match begins with.
    pub(super) fn prefix(&self) -> String {
        key(self.namespace.as_deref(), "")
    }

    /// Terms of which every match has one, as few objects as possible having any.
    pub(crate) fn watched_terms(&self) -> Vec<Term> {
        let fact = match (&self.name, self.leads.first(), &self.namespace) {
            (Some(name), ..) => Fact::Name(name),
            (_, Some(lead), _) => return lead.clone(),
            (.., Some(namespace)) => Fact::Namespace(namespace),
            _ => Fact::Exists,
        };
        vec![fact.into()]
    }
}

/// Comparing more would cost more than it saves.
const MOST_LEADS: usize = 8;

impl Field {
    fn find(schema: &Schema, name: &str) -> Result<Self, Miss> {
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
