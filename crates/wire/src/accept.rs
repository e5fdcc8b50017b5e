//! Content negotiation, as `NegotiateMediaTypeOptions` does it in the apiserver's
//! `pkg/endpoints/handlers/negotiation/negotiate.go`.

use crate::{Encoding, TypeOrigin, options::Read, parameters::Parameters};

/// The form of an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Representation {
    Object(Encoding),
    /// `PartialObjectMetadata`.
    Metadata(Encoding),
    Table(Include),
}

/// The part of each object that a Table's rows carry besides their cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Include {
    Nothing,
    /// The metadata that kubectl can print. No client asks for this.
    Printed,
    Metadata,
    Object,
}

impl Representation {
    pub fn encoding(self) -> Encoding {
        match self {
            Self::Object(encoding) | Self::Metadata(encoding) => encoding,
            Self::Table(_) => Encoding::Json,
        }
    }
}

/// One clause that the apiserver would honour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub representation: Representation,
    /// The clause says `pretty=1`.
    pub pretty: bool,
    /// The clause says `drop=metadata.managedFields`.
    pub drops_managed_fields: bool,
}

/// The clauses of an `Accept` header, best first, up to the first that only the apiserver can judge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accept {
    choices: Vec<Choice>,
    errors: Option<ErrorForm>,
    plain_json: Option<Choice>,
}

/// The apiserver negotiates again for an error, among the clauses that ask for no conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorForm {
    Chosen(Choice),
    /// No clause fits an error, which is then indented JSON without a final newline.
    Fallback,
}

/// Beyond this many clauses Go's sort is no longer the insertion sort of [`sort`].
const MAX_CLAUSES: usize = 12;

impl Accept {
    pub fn parse(header: &str, read: &Read, query: &Parameters<'_>) -> Self {
        let header = if header.is_empty() { "*/*" } else { header };
        let clauses = header.split(',').take(MAX_CLAUSES + 1).map(Clause::parse);
        let mut clauses = clauses
            .collect::<Option<Vec<_>>>()
            .filter(|clauses| clauses.len() <= MAX_CLAUSES)
            .unwrap_or_default();
        sort(&mut clauses);
        let offered = clauses.iter().filter(|clause| clause.could_be_offered());
        let errors = match offered.clone().find(|it| it.conversion() == [None; 3]) {
            Some(clause) => clause.choice(read, query).map(ErrorForm::Chosen),
            None => Some(ErrorForm::Fallback),
        };
        let mut understood = offered.clone().filter_map(|it| it.choice(read, query));
        Self {
            plain_json: understood
                .find(|it| it.representation == Representation::Object(Encoding::Json)),
            choices: offered.map_while(|it| it.choice(read, query)).collect(),
            errors,
        }
    }

    /// The best clause that takes whole objects in JSON, whatever others come before it.
    pub fn plain_json(&self) -> Option<Choice> {
        self.plain_json
    }

    /// Returns `None` if only the apiserver can tell.
    pub fn errors(&self) -> Option<ErrorForm> {
        self.errors
    }

    /// The apiserver's own choice.
    pub fn first(&self, origin: TypeOrigin) -> Option<Choice> {
        match origin {
            TypeOrigin::BuiltIn => self.choices.first().copied(),
            TypeOrigin::Custom => self.without_protobuf_objects(),
        }
    }

    /// The best choice among those that need no object in protobuf.
    pub fn without_protobuf_objects(&self) -> Option<Choice> {
        let mut choices = self.choices.iter().copied();
        choices.find(|choice| choice.representation != Representation::Object(Encoding::Protobuf))
    }
}

struct Clause<'a> {
    media_type: &'a str,
    parameters: Vec<(&'a str, &'a str)>,
    quality: f32,
}

impl<'a> Clause<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.split(';').map(|part| part.trim_matches(' '));
        let mut clause = Self {
            media_type: parts.next().filter(|it| it.matches('/').count() == 1)?,
            parameters: parts.map(|it| it.split_once('=')).collect::<Option<_>>()?,
            quality: 1.0,
        };
        if let Some(quality) = clause.parameter("q") {
            clause.quality = quality.parse().ok()?;
        }
        (!text.trim_matches(' ').replace("; ", ";").contains(' ')).then_some(clause)
    }

    fn parameter(&self, name: &str) -> Option<&'a str> {
        Some(self.parameters.iter().rfind(|(key, _)| *key == name)?.1)
    }

    fn conversion(&self) -> [Option<&'a str>; 3] {
        ["as", "g", "v"].map(|name| self.parameter(name))
    }

    fn could_be_offered(&self) -> bool {
        let yaml_or_cbor = ["application/yaml", "application/cbor"];
        self.encoding().is_some()
            || self.media_type.contains('*')
            || yaml_or_cbor.contains(&self.media_type)
    }

    fn encoding(&self) -> Option<Encoding> {
        match self.media_type {
            "*/*" => Some(Encoding::Json),
            media_type => Encoding::of(media_type),
        }
    }

    fn choice(&self, read: &Read, query: &Parameters<'_>) -> Option<Choice> {
        let encoding = self.encoding()?;
        // A newer apiserver may give any other parameter a meaning.
        const KNOWN: [&str; 8] = ["as", "charset", "drop", "g", "pretty", "q", "stream", "v"];
        if self
            .parameters
            .iter()
            .any(|(name, _)| !KNOWN.contains(name))
            || self.parameter("stream").is_some_and(|it| it != "watch")
            || self
                .parameter("drop")
                .is_some_and(|it| it != "metadata.managedFields")
        {
            return None;
        }
        let is_list = matches!(read, Read::List(_));
        let representation = match self.conversion() {
            [None, None, None] => Representation::Object(encoding),
            [Some(kind), Some("meta.k8s.io"), Some("v1")] => match kind {
                "PartialObjectMetadata" if !is_list => Representation::Metadata(encoding),
                "PartialObjectMetadataList" if is_list => Representation::Metadata(encoding),
                "Table" if encoding == Encoding::Json => Representation::Table(include(query)?),
                _ => return None,
            },
            _ => return None,
        };
        let pretty = self.parameter("pretty") == Some("1");
        Some(Choice {
            representation,
            pretty,
            drops_managed_fields: self.parameter("drop").is_some(),
        })
    }

    fn precedes(&self, other: &Self) -> bool {
        let wildcards = |clause: &Self| clause.media_type.matches('*').count();
        self.quality > other.quality || wildcards(self) < wildcards(other)
    }
}

/// Sorts by insertion, as Go does with a short slice. `precedes` is no total order, so another
/// algorithm could give another result.
fn sort(clauses: &mut [Clause<'_>]) {
    for mut at in 1..clauses.len() {
        while at > 0 && clauses[at].precedes(&clauses[at - 1]) {
            clauses.swap(at, at - 1);
            at -= 1;
        }
    }
}

fn include(query: &Parameters<'_>) -> Option<Include> {
    match query.text("includeObject") {
        None | Some("Metadata") => Some(Include::Metadata),
        Some("Object") => Some(Include::Object),
        Some("None") => Some(Include::Nothing),
        Some(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Encoding::{Json, Protobuf},
        options::{Get, VersionMatch},
    };

    fn representation(header: &str, origin: TypeOrigin) -> Option<Representation> {
        let header = header
            .replace("PB", Protobuf.media_type())
            .replace("JSON", Json.media_type())
            .replace("META", "g=meta.k8s.io;v=v1;as");
        let (name, at) = ("a".to_owned(), VersionMatch::Latest);
        let accept = Accept::parse(
            &header,
            &Read::Get(Get { name, at }),
            &Parameters::parse(""),
        );
        Some(accept.first(origin)?.representation)
    }

    #[test]
    fn the_apiservers_choice_is_made() {
        for (header, expected) in [
            ("", Representation::Object(Json)),
            ("*/*, PB", Representation::Object(Protobuf)),
            ("PB;q=0.5, JSON", Representation::Object(Json)),
            ("text/html,*/*;q=0.8", Representation::Object(Json)),
            (
                "JSON;META=Table,JSON",
                Representation::Table(Include::Metadata),
            ),
            (
                "PB;META=PartialObjectMetadata",
                Representation::Metadata(Protobuf),
            ),
        ] {
            assert_eq!(
                representation(header, TypeOrigin::BuiltIn),
                Some(expected),
                "{header}"
            );
        }
    }

    #[test]
    fn custom_resources_have_no_protobuf() {
        assert_eq!(
            representation("PB,JSON", TypeOrigin::Custom),
            Some(Representation::Object(Json))
        );
        assert_eq!(representation("PB", TypeOrigin::Custom), None);
    }

    #[test]
    fn a_preference_for_anything_else_is_left_to_the_apiserver() {
        for header in [
            "application/yaml,JSON",
            "text/html",
            "JSON;drop=spec,JSON",
            "JSON;keep=spec,JSON",
            "JSON;as=Table,JSON",
            "JSON;META=PartialObjectMetadataList",
        ] {
            assert_eq!(
                representation(header, TypeOrigin::BuiltIn),
                None,
                "{header}"
            );
        }
    }
}
