//! What a cacher asks upstream, apart from its reflector's list and watch.

use crate::{
    difference::{Depth, Difference},
    past_changes::PastChange,
    shared_probe::Revision,
};
use futures_util::future::BoxFuture;
use informerd_store::Snapshot;
use informerd_upstream::{Error, Purpose};
use informerd_wire::{ResourceVersion, list::ListMeta};

/// A cacher's collection at upstream. The trait hides the type of the client from the cacher.
pub(crate) trait RevisionSource: Send + Sync {
    fn is_remote(&self) -> bool;

    /// The changes `after` one version and `until` another, or `None` if upstream can't show them all.
    fn past_changes(
        &self,
        after: ResourceVersion,
        until: ResourceVersion,
    ) -> BoxFuture<'_, Result<Option<Vec<PastChange>>, Error>>;

    /// etcd's current revision. Asking also drives the apiserver's own cache up to it.
    /// The answer is lower than `held`, the cache's version, only if etcd has been restored.
    fn revision(
        &self,
        purpose: Purpose,
        namespaced: bool,
        held: ResourceVersion,
    ) -> BoxFuture<'_, Result<Revision, Error>>;

    /// The metadata and the length of a list with `limit=1` at version 0.
    fn page_of_one<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> BoxFuture<'a, Result<(ListMeta, usize), Error>>;

    /// How `snapshot` differs from upstream's list at `version`, if it does.
    fn compare<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        version: ResourceVersion,
        depth: Depth,
    ) -> BoxFuture<'a, Result<Option<Difference>, Error>>;

    /// The current version of one object. This takes the right to get the object.
    fn object_version<'a>(
        &'a self,
        namespace: Option<&'a str>,
        name: &'a str,
    ) -> BoxFuture<'a, Result<ResourceVersion, Error>>;

    /// etcd's revision and one object's version at it. This takes only the right to list.
    fn object_revision<'a>(
        &'a self,
        namespace: Option<&'a str>,
        name: &'a str,
    ) -> BoxFuture<'a, Result<ObjectRevision, Error>>;
}

pub(crate) struct ObjectRevision {
    pub(crate) revision: ResourceVersion,
    /// The object's version at `revision`, or `None` if the object didn't exist.
    pub(crate) version: Option<ResourceVersion>,
}
