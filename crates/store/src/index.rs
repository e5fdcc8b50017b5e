use informerd_wire::{json::Node, json_path::JsonPath, path::is_dns_label};
use itertools::Itertools;
use std::borrow::Cow;

/// Indexes an object under each value at a path, for `fieldSelector=index.NAME=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub name: String,
    /// `path`, as the operator wrote it.
    pub source: String,
    path: JsonPath,
}

impl Index {
    const OWNER: &str = "owner";
    const OWNER_PATH: &str = "metadata.ownerReferences[*].uid";

    pub fn new(name: &str, path: &str) -> Result<Self, String> {
        if name == Self::OWNER {
            return Err("the index owner is built in; choose another name".into());
        }
        if !is_dns_label(&name.to_ascii_lowercase()) {
            return Err(format!(
                "{name:?} can't name an index: use letters, digits and dashes"
            ));
        }
        let source = path.to_owned();
        let path = path
            .parse::<JsonPath>()
            .map_err(|error| error.to_string())?;
        Ok(Self {
            name: name.to_owned(),
            source,
            path,
        })
    }

    /// The index of objects by the uids of their owners.
    pub fn owner() -> Self {
        Self {
            name: Self::OWNER.into(),
            source: Self::OWNER_PATH.into(),
            path: Self::OWNER_PATH.parse().expect("it is a path"),
        }
    }

    /// The values to index: the strings, numbers and booleans at the path, also within an array.
    pub(crate) fn values<'a>(&self, object: &Node<'a>) -> Vec<Cow<'a, str>> {
        self.path.scalars(object).into_iter().unique().collect()
    }
}
