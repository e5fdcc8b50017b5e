use informerd_wire::{
    fields::{self, FieldSelector},
    labels::LabelSelector,
    options::Selectors,
    parameters::Parameters,
};

/// The selectors of a cache's own list and watch. The default is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListSelectors {
    labels: String,
    fields: String,
    pub(crate) parsed: Selectors,
}

impl ListSelectors {
    pub fn new(labels: &str, fields: &str) -> Result<Self, String> {
        let parsed = Selectors {
            labels: LabelSelector::parse(labels)
                .ok_or(format!("{labels:?} is no label selector"))?,
            fields: FieldSelector::parse(fields)
                .ok_or(format!("{fields:?} is no field selector"))?,
            shard: None,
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

    /// The parameters of a request with these selectors.
    pub fn query(&self) -> Parameters<'static> {
        let mut query = Parameters::default();
        for (name, text) in [
            ("labelSelector", &self.labels),
            ("fieldSelector", &self.fields),
        ] {
            if !text.is_empty() {
                query.set(name, text);
            }
        }
        query
    }
}
