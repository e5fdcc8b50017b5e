//! The types that a cluster can watch, and so informerd can cache.

use anyhow::Result;
use informerd_tests::Client;
use serde::Deserialize;

/// The media type of aggregated discovery.
pub(crate) const DISCOVERY: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub(crate) struct Type {
    /// As `kubectl api-resources -o name` prints it.
    pub(crate) name: String,
    prefix: String,
    plural: String,
    namespaced: bool,
}

impl Type {
    /// The path of its objects. Only a namespaced type heeds `namespace`.
    pub(crate) fn collection(&self, namespace: Option<&str>) -> String {
        let Self { prefix, plural, .. } = self;
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{prefix}/namespaces/{namespace}/{plural}"),
            None => format!("{prefix}/{plural}"),
        }
    }
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    metadata: GroupName,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct GroupName {
    name: Option<String>,
}

#[derive(Deserialize)]
struct Version {
    version: String,
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
    scope: String,
    verbs: Vec<String>,
}

/// Each type at each of its versions, the preferred one first.
pub(crate) async fn watchable(client: &Client) -> Result<Vec<Type>> {
    let client = client.with_header("accept", DISCOVERY);
    let mut types = Vec::new();
    for root in ["/api", "/apis"] {
        let groups: Groups = serde_json::from_value(client.read(root).await?)?;
        types.extend(groups.items.iter().flat_map(Group::watchable));
    }
    Ok(types)
}

impl Group {
    fn watchable(&self) -> Vec<Type> {
        let mut types = Vec::new();
        for Version { version, resources } in &self.versions {
            let (prefix, suffix) = match &self.metadata.name {
                Some(group) => (format!("/apis/{group}/{version}"), format!(".{group}")),
                None => (format!("/api/{version}"), String::new()),
            };
            let watches = |resource: &&Resource| resource.verbs.iter().any(|verb| verb == "watch");
            types.extend(resources.iter().filter(watches).map(|resource| Type {
                name: format!("{}{suffix}", resource.resource),
                prefix: prefix.clone(),
                plural: resource.resource.clone(),
                namespaced: resource.scope == "Namespaced",
            }));
        }
        types
    }
}
