//! Learns a type's [`TypeInfo`] from upstream's own answers, so that no kind needs code of its own.

use crate::{
    ListWatch, ResourceOptions, Role, collection::Collection, pages::retry_throttled,
    sync_error::SyncError,
};
use http::header;
use informerd_store::{Index, TypeInfo};
use informerd_upstream::{Error, Fetched};
use informerd_wire::{
    CRDS, Encoding, GroupVersionResource, Malformed, TypeOrigin,
    json::Node,
    partial,
    selectable::{self, Field},
    table::{self, AgeColumns, Layout},
};
use std::sync::{Arc, OnceLock};

const JSON: &str = Encoding::Json.media_type();

#[derive(Clone)]
pub(super) struct DiscoveredType {
    pub(super) type_info: Arc<TypeInfo>,
    /// The uid and generation of its CRD, if it has one that informerd may read.
    definition: Option<(String, i64)>,
}

pub(super) async fn describe(
    collection: &Collection<impl ListWatch>,
    options: &ResourceOptions,
) -> Result<DiscoveredType, SyncError> {
    let resource = &collection.id.resource;
    let role = options.role;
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
        .filter(|api| api.namespaced || collection.id.namespace.is_none())
        .ok_or(SyncError::Absent)?;

    // Read first, so that an edit in between shows as another generation later.
    let crd = match resource.group.contains('.') {
        true => retry_throttled(|| definition(collection, JSON)).await?,
        false => None,
    };
    let empty = match empty_list(collection, api.namespaced, "", JSON).await {
        Err(Error::Status(status)) if status.code == 400 && !options.selectors.is_none() => {
            return Err(SyncError::Selector(status));
        }
        empty => empty?,
    };
    let list = json(&empty)?;
    let origin = match list.members().first() {
        Some((key, _)) if key != "kind" && collection.id.encoding == Encoding::Protobuf => {
            return Err(SyncError::NoProtobuf);
        }
        Some((key, _)) if key != "kind" => TypeOrigin::Custom,
        _ if resource.in_reserved_group() || role == Role::Embedded => TypeOrigin::BuiltIn,
        _ => return Err(SyncError::Aggregated),
    };
    let crd = crd
        .as_ref()
        .filter(|_| origin == TypeOrigin::Custom)
        .map(json)
        .transpose()?;
    let is_this_version = |it: &&Node<'_>| it.text("name").is_some_and(|it| it == resource.version);
    let version = crd
        .as_ref()
        .and_then(|crd| crd.each("spec.versions").find(is_this_version));
    // A `Node` can't be held across an await.
    let version = version.map(|node| node.raw().to_owned());
    let definition = crd.as_ref().and_then(identity);
    let list_kind = list
        .text("kind")
        .ok_or(Malformed("a list without a kind"))?
        .into_owned();
    let omits_empty_items = list.get("items").is_none();
    drop((list, crd));

    let fields = match &version {
        Some(version) => custom_fields(&Node::new(version)),
        None if origin == TypeOrigin::BuiltIn => selectable::built_in(resource),
        None => Vec::new(),
    };
    let in_json = collection.id.encoding == Encoding::Json;
    let table = match role {
        Role::Served if in_json => {
            layout(collection, api.namespaced, origin, version.as_deref()).await?
        }
        _ => None,
    };
    let indexes = match role {
        Role::Served if in_json => [&[Index::owner()], &options.indexes[..]].concat(),
        _ => Vec::new(),
    };
    let type_info = TypeInfo {
        resource: resource.clone(),
        api_version: resource.api_version(),
        kind: api.kind,
        list_kind,
        omits_empty_items,
        namespaced: api.namespaced,
        encoding: collection.id.encoding,
        origin,
        warnings: empty
            .headers
            .get_all(header::WARNING)
            .iter()
            .cloned()
            .collect(),
        table,
        selectors: options.selectors.clone(),
        drop_managed_fields: options.drop_managed_fields,
        indexes,
        fields: accepted(collection, api.namespaced, fields).await?,
        bookmark: OnceLock::new(),
        end_bookmark: OnceLock::new(),
    };
    Ok(DiscoveredType {
        type_info: Arc::new(type_info),
        definition,
    })
}

impl DiscoveredType {
    /// Whether the type has a CRD that informerd may not read.
    pub(super) fn has_unreadable_crd(&self) -> bool {
        self.type_info.origin == TypeOrigin::Custom && self.definition.is_none()
    }

    /// False if its CRD is known to have changed.
    pub(super) async fn still_holds(
        &self,
        collection: &Collection<impl ListWatch>,
    ) -> Result<bool, Error> {
        if self.definition.is_none() {
            return Ok(true);
        }
        let crd = definition(collection, partial::ACCEPT).await?;
        Ok(crd
            .as_ref()
            .map(json)
            .transpose()?
            .as_ref()
            .and_then(identity)
            == self.definition)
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
) -> Result<Option<Fetched>, Error> {
    let name = collection.id.resource.qualified();
    let all = GroupVersionResource::new(CRDS.0, "v1", CRDS.1).collection_path(None);
    let path = format!("{all}/{name}");
    match collection.upstream.fetch(&path, accept).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
        result => result.map(Some),
    }
}

fn identity(crd: &Node<'_>) -> Option<(String, i64)> {
    Some((
        crd.text("metadata.uid")?.into_owned(),
        crd.integer("metadata.generation")?,
    ))
}

fn custom_fields(version: &Node<'_>) -> Vec<Field> {
    let fields = version.each("selectableFields");
    fields
        .filter_map(|field| Field::custom(&field.text("jsonPath")?))
        .collect()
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

/// `version` is the JSON of the CRD's entry for this version.
async fn layout(
    collection: &Collection<impl ListWatch>,
    namespaced: bool,
    origin: TypeOrigin,
    version: Option<&str>,
) -> Result<Option<Layout>, Error> {
    let empty = match empty_list(collection, namespaced, "", table::ACCEPT).await {
        Err(error) if error.code() == Some(406) => return Ok(None),
        result => result?,
    };
    Ok(Layout::new(&json(&empty)?, |columns| match origin {
        TypeOrigin::BuiltIn => AgeColumns::built_in(&collection.id.resource, columns),
        TypeOrigin::Custom => AgeColumns::custom(&Node::new(version?), columns),
    }))
}

fn json(fetched: &Fetched) -> Result<Node<'_>, Malformed> {
    Node::from_bytes(&fetched.body).ok_or(Malformed("JSON that is not UTF-8"))
}
