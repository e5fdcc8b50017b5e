//! Every type that the cluster lets one watch, and an object of each.

use super::{CRDS, Fixture, Served, accept, array, merged, text};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::query;
use serde_json::{Value, json};

/// One object for each resource, keyed as `--resource` takes it. Words in capitals are
/// placeholders, and `exists` marks an object that the cluster has already.
const SAMPLES: &str = include_str!("kinds.json");

/// A served version of a resource, and the sample of it.
pub(crate) struct Kind {
    /// As `--resource` takes it, with the version.
    pub(crate) resource: String,
    /// The collection, within the test's namespace if it is namespaced.
    pub(crate) collection: String,
    pub(crate) name: String,
}

impl Kind {
    pub(crate) fn object(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }

    /// The list of just the sample, which no other test changes.
    pub(crate) fn list(&self) -> String {
        query::fields(&self.collection, &format!("metadata.name={}", self.name))
    }
}

/// Creates a sample of each built-in type that discovery lists as watchable, and starts an
/// informerd that caches them all. A type without a sample is an error, unless a release after
/// 1.34 may have added it.
pub(crate) async fn serve_all(fixture: &Fixture, flags: &[&str]) -> Result<(Served, Vec<Kind>)> {
    let number: u16 = fixture.namespace.trim_start_matches("ns-").parse()?;
    let samples = SAMPLES
        .replace("NAME", &fixture.namespace)
        .replace("WIDGETS", &fixture.widgets().await?.resource())
        .replace(
            "ADDRESS",
            &format!("10.97.{}.{}", number / 256, number % 256),
        );
    let samples: Value = serde_json::from_str(&samples)?;

    let mut kinds = Vec::new();
    let mut objects = Vec::new();
    let mut stored = Vec::new();
    for (group, version, resource) in watchable(fixture).await? {
        let plural = text(&resource["resource"])?;
        let (api, key, qualified) = match &*group {
            "" => (
                format!("/api/{version}"),
                plural.to_owned(),
                plural.to_owned(),
            ),
            _ => (
                format!("/apis/{group}/{version}"),
                format!("{plural}.{group}"),
                format!("{plural}.{version}.{group}"),
            ),
        };
        if samples.get(&key).is_none() && fixture.control_plane.minor() > 34 {
            eprintln!("no sample of {key}, so it is not compared");
            continue;
        }
        let sample = samples
            .get(&key)
            .with_context(|| format!("no sample of {key}"))?;
        let object = merged(
            json!({"metadata": {"name": fixture.namespace}}),
            sample.clone(),
        );
        let kind = Kind {
            resource: qualified,
            collection: match resource["scope"] == "Namespaced" {
                true => fixture.path(&api, plural),
                false => format!("{api}/{plural}"),
            },
            name: text(&object["metadata"]["name"])?.to_owned(),
        };
        // Discovery lists the preferred version first; the others show the same object.
        if sample["exists"] != true && !stored.contains(&key) {
            objects.push((kind.collection.clone(), object));
            stored.push(key);
        }
        kinds.push(kind);
    }
    ensure!(kinds.len() >= 50, "discovery lists only {}", kinds.len());

    let create = |(collection, object): (String, Value)| async move {
        fixture.fill(&collection, [object]).await
    };
    let creations = stream::iter(objects).map(create).buffer_unordered(8);
    creations.try_collect::<()>().await?;

    let resources: Vec<_> = kinds.iter().map(|kind| &*kind.resource).collect();
    Ok((fixture.serve(&resources.join(","), flags).await?, kinds))
}

/// Runs `check` on each kind, several at a time, and reports every kind that fails.
pub(crate) async fn check_each(
    kinds: &[Kind],
    check: impl AsyncFn(&Kind) -> Result<()>,
) -> Result<()> {
    let failure = async |kind: &Kind| {
        let error = check(kind).await.err()?;
        Some(format!("{}: {error:#}", kind.resource))
    };
    let outcomes = stream::iter(kinds).map(&failure).buffered(8);
    let failures: Vec<_> = outcomes.filter_map(std::future::ready).collect().await;
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}

/// The group, version and discovery entry of each.
async fn watchable(fixture: &Fixture) -> Result<Vec<(String, String, Value)>> {
    let client = fixture.admin.with_header("accept", accept::DISCOVERY);
    let mut found = Vec::new();
    // Other tests leave their CRDs behind, and a deleted one stays in discovery for a moment.
    let crds = fixture.admin.read(CRDS).await?;
    let crds = array(&crds["items"])?;
    let is_custom = |group: &str| {
        group.ends_with("example.test") || crds.iter().any(|crd| crd["spec"]["group"] == group)
    };
    for root in ["/api", "/apis"] {
        for group in array(&client.read(root).await?["items"])? {
            let name = group["metadata"]["name"].as_str().unwrap_or_default();
            if is_custom(name) {
                continue;
            }
            for version in array(&group["versions"])? {
                for resource in array(&version["resources"])? {
                    if array(&resource["verbs"])?.contains(&json!("watch")) {
                        let version = text(&version["version"])?.to_owned();
                        found.push((name.to_owned(), version, resource.clone()));
                    }
                }
            }
        }
    }
    Ok(found)
}

/// The sample of one resource, with its placeholders.
pub(crate) fn sample(resource: &str) -> Result<Value> {
    Ok(serde_json::from_str::<Value>(SAMPLES)?[resource].take())
}
