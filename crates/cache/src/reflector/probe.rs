//! Small reads that ask upstream where it stands.

use crate::Cacher;
use informerd_upstream::{Error, Fetched};
use informerd_wire::{
    Encoding, ResourceVersion, fields,
    list::{self, ListMeta},
    partial,
    path::escape_segment,
    query::Parameters,
};

/// No object is expected to have this name, or to be in a namespace that has it.
const UNUSED: &str = "informerd-probe";

/// The path and query of a read that costs upstream one key lookup and finds nothing. `terms` are
/// further field selectors, each after a comma.
///
/// The read has the cache's own selectors and name, so whoever may fill the cache may make it.
pub(super) fn empty_read(
    cacher: &Cacher,
    namespaced: bool,
    terms: &str,
) -> (String, Parameters<'static>) {
    let namespace = cacher.id.namespace.as_deref().unwrap_or(UNUSED);
    let path = cacher
        .id
        .resource
        .collection_path(namespaced.then_some(namespace));
    let selectors = &cacher.options.selectors;
    let name = fields::escape(selectors.name().unwrap_or(UNUSED));
    let mut query = Parameters::default();
    selectors.add_to(&mut query);
    // The second term keeps the list empty even if an object has the name.
    let mut selector = format!("metadata.name={name},metadata.name!={name}{terms}");
    if let Some(own) = query.get("fieldSelector") {
        selector = format!("{own},{selector}");
    }
    query.set("fieldSelector", selector);
    (path, query)
}

/// A linearizable list of an [`empty_read`].
pub(super) async fn empty_list(
    cacher: &Cacher,
    namespaced: bool,
    terms: &str,
    accept: &str,
) -> Result<Fetched, Error> {
    let (path, query) = empty_read(cacher, namespaced, terms);
    cacher.upstream.fetch(&query.url(&path), accept).await
}

/// etcd's current revision. Asking also drives the apiserver's own cache up to it.
pub(crate) async fn revision(cacher: &Cacher, namespaced: bool) -> Result<ResourceVersion, Error> {
    let list = empty_list(cacher, namespaced, "", Encoding::Json.media_type()).await?;
    Ok(ListMeta::read(&list.document()?).required_version()?)
}

pub(crate) async fn object_version(
    cacher: &Cacher,
    namespace: Option<&str>,
    name: &str,
) -> Result<ResourceVersion, Error> {
    let path = format!(
        "{}/{}",
        cacher.id.resource.collection_path(namespace),
        escape_segment(name)
    );
    let object = cacher.upstream.fetch(&path, partial::ACCEPT).await?;
    Ok(object.document()?.metadata()?.required_version()?)
}

/// etcd's revision and the object's version at it, for the right to list alone.
pub(crate) async fn by_name(
    cacher: &Cacher,
    namespace: Option<&str>,
    name: &str,
) -> Result<(ResourceVersion, Option<ResourceVersion>), Error> {
    let mut query = Parameters::default();
    query.set("fieldSelector", format!("metadata.name={name}"));
    let url = query.url(&cacher.id.resource.collection_path(namespace));
    let fetched = cacher.upstream.fetch(&url, partial::ACCEPT_LIST).await?;
    let found = fetched.document()?;
    let version = list::items(&found)
        .next()
        .map(|it| it.metadata()?.required_version());
    Ok((
        ListMeta::read(&found).required_version()?,
        version.transpose()?,
    ))
}
