//! Which resource types the cluster serves.

use crate::{Error, Fetched, Purpose, Upstream};
use futures_util::{StreamExt, stream};
use informerd_wire::{Encoding, GroupVersionResource, Malformed};
use serde::{Deserialize, de::DeserializeOwned};

pub const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiResource {
    pub resource: GroupVersionResource,
    pub kind: String,
    /// The singular and the short names.
    pub aliases: Vec<String>,
    pub namespaced: bool,
    pub watchable: bool,
}

/// A way to get the documents of discovery.
pub trait Fetch {
    fn fetch(&self, url: &str, accept: &str)
    -> impl Future<Output = Result<Fetched, Error>> + Send;
}

impl Fetch for Upstream {
    async fn fetch(&self, url: &str, accept: &str) -> Result<Fetched, Error> {
        Upstream::fetch(self, Purpose::Discovery, url, accept).await
    }
}

/// Every served type, in the order of kubectl's preference.
pub async fn catalog(upstream: &impl Fetch) -> Result<Vec<ApiResource>, Error> {
    let mut catalog = Vec::new();
    for root in ["/api", "/apis"] {
        let root: Root = parse(&upstream.fetch(root, AGGREGATED).await?)?;
        for group in root.items {
            for version in group.versions {
                let described = |it: Entry| it.describe(&group.metadata.name, &version.version);
                catalog.extend(version.resources.into_iter().map(described));
            }
        }
        let core = root.versions.into_iter().map(|it| (String::new(), it));
        let named = root
            .groups
            .into_iter()
            .flat_map(|Group { name, versions }| {
                versions
                    .into_iter()
                    .map(move |it| (name.clone(), it.version))
            });
        let versions: Vec<_> = core.chain(named).collect();
        let mut lists = stream::iter(versions)
            .map(|(group, version)| async move { served(upstream, &group, &version).await })
            .buffered(8);
        while let Some(list) = lists.next().await {
            match list {
                Ok(list) => catalog.extend(list),
                // An aggregated API server that is down must not hide the rest.
                Err(error) if matches!(error.code(), Some(404 | 503)) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(catalog)
}

/// The types of one version of one group.
pub async fn served(
    upstream: &impl Fetch,
    group: &str,
    version: &str,
) -> Result<Vec<ApiResource>, Error> {
    let path = GroupVersionResource::new(group, version, "").discovery_path();
    let list: Version = parse(&upstream.fetch(&path, Encoding::Json.media_type()).await?)?;
    let types = list
        .resources
        .into_iter()
        .filter(|it| !it.name.contains('/'));
    Ok(types.map(|it| it.describe(group, version)).collect())
}

fn parse<T: DeserializeOwned>(fetched: &Fetched) -> Result<T, Malformed> {
    serde_json::from_slice(&fetched.body).map_err(|_| Malformed("discovery that can't be read"))
}

/// `/api` or `/apis`: aggregated with `items`, else only the names of what to fetch next.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Root {
    items: Vec<AggregatedGroup>,
    versions: Vec<String>,
    groups: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AggregatedGroup {
    metadata: Group,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    name: String,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Entry>,
}

/// One resource, in the aggregated format or the older one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(alias = "resource")]
    name: String,
    #[serde(alias = "singularResource")]
    singular_name: String,
    short_names: Vec<String>,
    verbs: Option<Vec<String>>,
    kind: String,
    response_kind: Option<ResponseKind>,
    namespaced: bool,
    scope: String,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: String,
}

impl Entry {
    fn describe(mut self, group: &str, version: &str) -> ApiResource {
        let allows = |verb: &str| self.verbs.iter().flatten().any(|it| it == verb);
        self.short_names.push(self.singular_name);
        ApiResource {
            watchable: allows("list") && allows("watch"),
            resource: GroupVersionResource::new(group, version, &self.name),
            kind: self.response_kind.map_or(self.kind, |it| it.kind),
            aliases: self.short_names,
            namespaced: self.namespaced || self.scope == "Namespaced",
        }
    }
}
