use crate::segment::escape_segment;
use std::fmt;

/// One served version of a resource type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupVersionResource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub plural: String,
}

/// How the apiserver lays out a type's JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeOrigin {
    /// The JSON is written from a Go struct: `kind` comes first, and list items leave out their
    /// type.
    BuiltIn,
    /// The JSON is written from a map: keys are sorted, and list items are whole objects.
    Custom,
}

/// The group and plural of the types whose objects add to the API.
pub const DEFINING: [(&str, &str); 2] = [CRDS, ("apiregistration.k8s.io", "apiservices")];
pub const CRDS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");

impl GroupVersionResource {
    pub fn new(group: &str, version: &str, plural: &str) -> Self {
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            plural: plural.to_owned(),
        }
    }

    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// The name in error messages and of a CRD, such as `pods` or `deployments.apps`.
    pub fn qualified(&self) -> String {
        match self.group.as_str() {
            "" => self.plural.clone(),
            group => format!("{}.{group}", self.plural),
        }
    }

    /// The path of the discovery document that lists this type.
    pub fn discovery_path(&self) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        format!("/{root}/{}", self.api_version())
    }

    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        let (base, plural) = (self.discovery_path(), &self.plural);
        match namespace {
            Some(namespace) => format!("{base}/namespaces/{}/{plural}", escape_segment(namespace)),
            None => format!("{base}/{plural}"),
        }
    }

    pub fn is(&self, group: &str, plural: &str) -> bool {
        self.group == group && self.plural == plural
    }

    /// Whether both are views of the same objects in etcd.
    pub fn shares_storage(&self, other: &Self) -> bool {
        self.is(&other.group, &other.plural) || (self.is_event() && other.is_event())
    }

    /// Events are read straight from etcd, which pages at any version and sends no periodic
    /// bookmarks. Every other type is behind the apiserver's own watch cache.
    pub fn is_event(&self) -> bool {
        self.is("", "events") || self.is("events.k8s.io", "events")
    }

    /// Whether objects of this type are, or embed, Secrets.
    pub fn holds_secrets(&self) -> bool {
        matches!(
            self.plural.as_str(),
            "secrets" | "federatedsecrets" | "federatedsecretoverrides"
        )
    }

    /// Whether its group is one of the apiserver's own. CRDs are in reserved groups too.
    pub fn is_built_in(&self) -> bool {
        const GROUPS: [&str; 19] = [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "authentication",
            "authorization",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "internal.apiserver",
            "lifecycle",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
            "storagemigration",
        ];
        !self.group.contains('.')
            || self
                .group
                .strip_suffix(".k8s.io")
                .is_some_and(|it| GROUPS.contains(&it))
    }

    /// Whether the group is one that only Kubernetes itself may define.
    pub fn in_reserved_group(&self) -> bool {
        !self.group.contains('.') || self.group.ends_with(".k8s.io")
    }
}

/// Writes the type as kubectl spells it: `pods`, `deployments.v1.apps`.
impl fmt::Display for GroupVersionResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{}.{group}", self.plural, self.version),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_group_need_not_be_built_in() {
        let is_built_in = |group| GroupVersionResource::new(group, "v1", "things").is_built_in();
        for group in [
            "storagemigration.k8s.io",
            "lifecycle.k8s.io",
            "internal.apiserver.k8s.io",
        ] {
            assert!(is_built_in(group), "{group}");
        }
        assert!(!is_built_in("migration.k8s.io") && !is_built_in("gateway.networking.k8s.io"));
    }
}
