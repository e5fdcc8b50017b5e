//! The types to cache, as flags, the configuration file and presets write them.

use crate::values::Namespace;
use informerd_cacher::{ResourceArg, ResourceConfig, ResourceOptions};
use informerd_store::{Index, ListSelectors};
use informerd_wire::json_path::split_list;
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};
use std::{collections::BTreeMap, fmt, str::FromStr};

/// A type's name, or in a file also a map of its [`Settings`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry(pub(crate) ResourceConfig);

/// `TYPE:NAME=PATH`, or several with commas between them. An index keeps its type warm too, unless
/// the type holds Secrets.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct TypeIndex(pub(crate) Vec<ResourceConfig>);

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    #[cfg_attr(test, schemars(with = "String"))]
    name: ResourceArg,
    #[serde(default)]
    namespaces: Vec<Namespace>,
    #[serde(default)]
    label_selector: String,
    #[serde(default)]
    field_selector: String,
    #[serde(default)]
    drop_managed_fields: bool,
    /// The path of each index, by its name.
    #[serde(default)]
    indexes: BTreeMap<String, String>,
}

impl Settings {
    fn into_entry(self) -> Result<Entry, String> {
        let indexes = self
            .indexes
            .iter()
            .map(|(name, path)| Index::new(name, path));
        Ok(Entry(ResourceConfig {
            options: ResourceOptions {
                selectors: ListSelectors::new(&self.label_selector, &self.field_selector)?,
                drop_managed_fields: self.drop_managed_fields,
                indexes: indexes.collect::<Result<_, _>>()?,
                ..ResourceOptions::default()
            },
            namespaces: self.namespaces.into_iter().map(|it| it.0).collect(),
            ..self.name.into()
        }))
    }
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(text.parse::<ResourceArg>()?.into()))
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntryVisitor)
    }
}

#[cfg(test)]
impl schemars::JsonSchema for Entry {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Entry".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let settings = generator.subschema_for::<Settings>();
        schemars::json_schema!({"oneOf": [{"type": "string"}, settings]})
    }
}

/// An untagged enum would hide what is wrong within the map.
struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a resource type, or a map with its name")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Entry, E> {
        text.parse().map_err(E::custom)
    }

    /// YAML reads `no`, which is short for nodes, as a boolean.
    fn visit_bool<E: Error>(self, _: bool) -> Result<Entry, E> {
        Err(E::custom("this type's name needs quotes"))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Entry, A::Error> {
        Settings::deserialize(MapAccessDeserializer::new(map))?
            .into_entry()
            .map_err(A::Error::custom)
    }
}

impl FromStr for TypeIndex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wants = split_list(text).map(Self::parse_one);
        Ok(Self(wants.collect::<Result<_, _>>()?))
    }
}

impl TypeIndex {
    fn parse_one(text: &str) -> Result<ResourceConfig, String> {
        let parts = text
            .split_once(':')
            .and_then(|(of, rest)| Some((of, rest.split_once('=')?)));
        let (of, (name, path)) =
            parts.ok_or("expected TYPE:NAME=PATH, such as pods:image=spec.containers[*].image")?;
        let mut want = ResourceConfig::from(of.parse::<ResourceArg>()?);
        want.is_named = false;
        want.options.indexes.push(Index::new(name, path)?);
        Ok(want)
    }
}

impl TryFrom<String> for TypeIndex {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_within_a_path_begins_no_other_index() {
        let indexes = "pods:a=spec.containers[0,1].image,pods:b=metadata['name','uid']";
        assert_eq!(indexes.parse::<TypeIndex>().unwrap().0.len(), 2);
    }
}
