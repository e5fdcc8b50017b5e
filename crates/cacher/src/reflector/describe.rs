//! Learns a type's [`TypeInfo`] from upstream's own answers, so that no kind needs code of its own.

use super::aggregation::{self, Crd};
use crate::{
    Cacher, ListWatch, collection::Collection, description::Description, pages::retry_throttled,
    sync_error::SyncError,
};
use futures_util::{TryFutureExt, future::try_join};
use http::header;
use informerd_store::TypeInfo;
use informerd_upstream::{Error, Fetched, Purpose};
use informerd_wire::{
    CRDS, Encoding, GroupVersionResource, Malformed, json::Node, partial, selectable::Field, table,
};
use std::sync::Arc;

const JSON: &str = Encoding::Json.media_type();

#[derive(Clone)]
pub(super) struct DiscoveredType {
    pub(super) description: Arc<Description>,
    pub(super) type_info: Arc<TypeInfo>,
}

pub(super) async fn describe(
    cacher: &Cacher,
    collection: &Collection<impl ListWatch>,
) -> Result<Description, SyncError> {
    let (id, options) = (&cacher.id, &cacher.options);
    let resource = &id.resource;
    let served = || {
        collection
            .upstream
            .served(&resource.group, &resource.version)
    };
    let served = retry_throttled(served).await?;
    let api = served
        .into_iter()
        .find(|it| it.resource == *resource && it.watchable);
    let api = api
        .filter(|api| api.namespaced || id.namespace.is_none())
        .ok_or(SyncError::Absent)?;

    // The CRD is read before the type, so that an edit between the two shows at the next watch.
    let (found, crd) = match resource.group.contains('.') {
        true => retry_throttled(|| definition(collection, JSON)).await?,
        false => (Crd::Missing, None),
    };
    // The library's informers have one user, and promise no more than client-go's.
    let release = match options.role.promises_freshness() {
        false => String::new(),
        true => {
            let release = release(collection).err_into();
            try_join(aggregation::rule_out(collection, found), release)
                .await?
                .1
        }
    };
    let empty = match empty_list(collection, api.namespaced, "", JSON).await {
        Err(Error::Status(status)) if status.code == 400 && !options.selectors.is_none() => {
            return Err(SyncError::Selector(status));
        }
        empty => empty?,
    };
    let mut description = Description {
        release,
        kind: api.kind,
        namespaced: api.namespaced,
        ..from_answers(cacher, &empty, crd.as_ref())?
    };
    if options.role.serves_clients() && id.encoding == Encoding::Json {
        description.table = columns(collection, api.namespaced).await?;
        if description.layout(resource).is_none() {
            description.table = None;
        }
    }
    let fields = accepted(
        collection,
        api.namespaced,
        description.candidate_fields(resource),
    )
    .await?;
    description.fields = fields.into_iter().map(|field| field.name.into()).collect();
    Ok(description)
}

/// The part of a description that an empty list and the CRD tell.
fn from_answers(
    cacher: &Cacher,
    empty: &Fetched,
    crd: Option<&Fetched>,
) -> Result<Description, SyncError> {
    let (resource, list) = (&cacher.id.resource, json(empty)?);
    let is_custom = list.members().first().is_some_and(|(key, _)| key != "kind");
    if is_custom && cacher.id.encoding == Encoding::Protobuf {
        return Err(SyncError::NoProtobuf);
    }
    let crd = crd.filter(|_| is_custom).map(json).transpose()?;
    let is_this_version = |it: &&Node<'_>| it.text("name").is_some_and(|it| it == resource.version);
    let version = crd
        .as_ref()
        .and_then(|crd| crd.each("spec.versions").find(is_this_version));
    let warnings = empty.headers.get_all(header::WARNING).iter();
    Ok(Description {
        list_kind: list
            .text("kind")
            .ok_or(Malformed("a list without a kind"))?
            .into(),
        omits_empty_items: list.get("items").is_none(),
        is_custom,
        warnings: warnings.map(|value| value.as_bytes().to_vec()).collect(),
        crd: crd.as_ref().and_then(identity),
        crd_version: version.map(|node| node.raw().to_owned()),
        ..Description::default()
    })
}

impl DiscoveredType {
    pub(super) fn new(description: Description, cacher: &Cacher) -> Self {
        Self {
            type_info: description.type_info(&cacher.id, &cacher.options).into(),
            description: description.into(),
        }
    }

    /// False if its CRD is known to have changed.
    pub(super) async fn still_holds(
        &self,
        collection: &Collection<impl ListWatch>,
    ) -> Result<bool, Error> {
        if self.description.crd.is_none() {
            return Ok(true);
        }
        let (_, crd) = definition(collection, partial::ACCEPT).await?;
        let crd = crd.as_ref().map(json).transpose()?;
        Ok(crd.as_ref().and_then(identity) == self.description.crd)
    }
}

pub(super) async fn release(collection: &Collection<impl ListWatch>) -> Result<String, Error> {
    match retry_throttled(|| collection.upstream.fetch(Purpose::Check, "/version", JSON)).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(String::new()),
        version => Ok(release_in(&json(&version?)?)),
    }
}

/// An upgrade in two steps changes the binary first, and later only the release that it emulates.
fn release_in(version: &Node<'_>) -> String {
    let binary = version.text("gitVersion").unwrap_or_default();
    // Before 1.33, `minor` is the emulated one. Some providers add a `+` to it.
    let minor = version.text("emulationMinor").or(version.text("minor"));
    match minor.as_deref().map(|it| it.trim_end_matches('+')) {
        Some(minor) if binary.split('.').nth(1) != Some(minor) => format!("{binary} as 1.{minor}"),
        _ => binary.into(),
    }
}

async fn empty_list(
    collection: &Collection<impl ListWatch>,
    namespaced: bool,
    terms: &str,
    accept: &str,
) -> Result<Fetched, Error> {
    retry_throttled(|| collection.empty_list(namespaced, terms, accept)).await
}

async fn definition(
    collection: &Collection<impl ListWatch>,
    accept: &str,
) -> Result<(Crd, Option<Fetched>), Error> {
    let name = collection.id.resource.qualified();
    let all = GroupVersionResource::new(CRDS.0, "v1", CRDS.1).collection_path(None);
    let path = format!("{all}/{name}");
    match collection
        .upstream
        .fetch(Purpose::Discovery, &path, accept)
        .await
    {
        Err(error) if error.code() == Some(403) => Ok((Crd::Unknown, None)),
        Err(error) if error.code() == Some(404) => Ok((Crd::Missing, None)),
        result => Ok((Crd::Found, Some(result?))),
    }
}

fn identity(crd: &Node<'_>) -> Option<(String, i64)> {
    Some((
        crd.text("metadata.uid")?.into_owned(),
        crd.integer("metadata.generation")?,
    ))
}

/// Keeps the `fields` that this apiserver knows.
async fn accepted(
    collection: &Collection<impl ListWatch>,
    namespaced: bool,
    fields: Vec<Field>,
) -> Result<Vec<Field>, Error> {
    if fields.is_empty() || accepts(collection, namespaced, &fields).await? {
        return Ok(fields);
    }
    let mut known = Vec::new();
    for field in fields {
        if accepts(collection, namespaced, std::slice::from_ref(&field)).await? {
            known.push(field);
        }
    }
    Ok(known)
}

async fn accepts(
    collection: &Collection<impl ListWatch>,
    namespaced: bool,
    fields: &[Field],
) -> Result<bool, Error> {
    let terms: String = fields
        .iter()
        .flat_map(|field| [",", &field.name, "!="])
        .collect();
    match empty_list(collection, namespaced, &terms, JSON).await {
        Err(error) if error.code() == Some(400) => Ok(false),
        result => result.map(|_| true),
    }
}

/// Asks upstream for the type's Table, for [`Description::table`].
async fn columns(
    collection: &Collection<impl ListWatch>,
    namespaced: bool,
) -> Result<Option<(String, String)>, Error> {
    let empty = match empty_list(collection, namespaced, "", table::ACCEPT).await {
        Err(error) if error.code() == Some(406) => return Ok(None),
        result => result?,
    };
    let empty = json(&empty)?;
    let columns = empty
        .get("columnDefinitions")
        .filter(|_| table::is_table(&empty));
    let no_rows = empty.get("rows").map_or("null", Node::raw);
    Ok(columns.map(|columns| (columns.raw().to_owned(), no_rows.to_owned())))
}

fn json(fetched: &Fetched) -> Result<Node<'_>, Malformed> {
    Node::from_bytes(&fetched.body).ok_or(Malformed("JSON that is not UTF-8"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emulated_release_is_another_release() {
        for (members, expected) in [
            (r#""minor":"34","emulationMinor":"34""#, "v1.34.3"),
            (r#""minor":"34+""#, "v1.34.3"),
            (r#""minor":"34","emulationMinor":"33""#, "v1.34.3 as 1.33"),
            (r#""minor":"33""#, "v1.34.3 as 1.33"),
        ] {
            let version = format!(r#"{{"gitVersion":"v1.34.3",{members}}}"#);
            assert_eq!(release_in(&Node::new(&version)), expected);
        }
    }
}
