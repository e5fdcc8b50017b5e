//! The objects that one cacher holds, as upstream serves them, and small reads that probe them.

use crate::{
    CacheId, ListWatch,
    cacher::{ObjectRevision, RevisionSource},
    difference::{self, Depth, Difference},
    items,
    pages::{MAX_PAGE_LIMIT, retry_throttled},
    past_changes::{self, End, PastChange, Replay, SHORT_WATCH, Span},
    shared_probe::Revision,
};
use futures_util::future::BoxFuture;
use informerd_store::{ListSelectors, MemoryPool, Object, Snapshot, TypeInfo};
use informerd_upstream::{Error, Fetched, Purpose, is_hit};
use informerd_wire::{
    Document, Encoding, ResourceVersion, fields,
    list::{self, ListMeta},
    parameters::Parameters,
    partial,
    path::escape_segment,
    table,
};

/// No object is expected to have this name, or to be in a namespace that has it.
const UNUSED: &str = "informerd-probe";

/// The apiserver ignores a parameter that it doesn't know, and an instance forwards such a read.
const PAST_INSTANCES: &str = "informerdForward";

const JSON: &str = Encoding::Json.media_type();

/// A type with this many changes is not quiet, so its watchers have recent versions.
const MAX_PAST_CHANGES: usize = 1000;

pub(crate) struct Collection<L> {
    pub(crate) upstream: L,
    pub(crate) id: CacheId,
    pub(crate) selectors: ListSelectors,
}

impl<L: ListWatch> Collection<L> {
    /// The path and query of a read that costs upstream one key lookup and finds nothing. `terms`
    /// are further field selectors, each after a comma.
    ///
    /// The read has the cache's own selectors and name, so whoever may fill the cache may make it.
    pub(crate) fn empty_read(
        &self,
        namespaced: bool,
        terms: &str,
    ) -> (String, Parameters<'static>) {
        let namespace = self.id.namespace.as_deref().unwrap_or(UNUSED);
        let path = self
            .id
            .resource
            .collection_path(namespaced.then_some(namespace));
        let name = fields::escape(self.selectors.name().unwrap_or(UNUSED));
        let mut query = self.selectors.query();
        // The second term keeps the list empty even if an object has the name.
        let mut selector = format!("metadata.name={name},metadata.name!={name}{terms}");
        if let Some(own) = query.get("fieldSelector") {
            selector = format!("{own},{selector}");
        }
        query.set("fieldSelector", selector);
        (path, query)
    }

    /// The list of an [`empty_read`](Self::empty_read), which shows how the type is served.
    pub(crate) async fn empty_list(
        &self,
        namespaced: bool,
        terms: &str,
        accept: &str,
    ) -> Result<Fetched, Error> {
        let (path, query) = self.empty_read(namespaced, terms);
        let url = query.url(&path);
        let fetched = self.upstream.fetch(Purpose::Check, &url, accept).await;
        fetched.map_err(without_unused_names)
    }

    /// The metadata of all objects as they are now, in one request.
    pub(crate) async fn list_metadata(&self) -> Result<Fetched, Error> {
        let mut query = self.selectors.query();
        query.set("limit", MAX_PAGE_LIMIT);
        let url = query.url(&self.id.path());
        let accept = partial::ACCEPT_LIST;
        self.upstream.fetch(Purpose::Proof, &url, accept).await
    }

    /// The changes within `span`, as far as one short watch shows them.
    pub(crate) async fn changes_between(
        &self,
        purpose: Purpose,
        span: Span,
    ) -> Result<Replay, Error> {
        past_changes::changes_between(
            &self.upstream,
            purpose,
            &self.id,
            self.selectors.query(),
            span,
        )
        .await
    }

    /// A list of one object by its name, given the query for the whole collection. Unlike a GET it
    /// takes no other right than the cache's own list, and can ask for an exact version.
    async fn list_by_name(
        &self,
        purpose: Purpose,
        namespace: &str,
        name: &str,
        mut query: Parameters<'_>,
        accept: &str,
    ) -> Result<Fetched, Error> {
        let term = format!("metadata.name={}", fields::escape(name));
        let selector = query
            .get("fieldSelector")
            .map(|own| format!("{own},{term}"));
        query.set("fieldSelector", selector.unwrap_or(term));
        let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        let url = query.url(&self.id.resource.collection_path(namespace));
        self.upstream.fetch(purpose, &url, accept).await
    }

    /// One object as a list has it: `at` an exact version, or else now.
    pub(crate) async fn listed(
        &self,
        type_info: &TypeInfo,
        (namespace, name): (&str, &str),
        at: Option<ResourceVersion>,
        pool: &MemoryPool,
    ) -> Result<Option<Object>, Error> {
        let query = || exactly(at, items::query(type_info));
        let purpose = at.map_or(Purpose::Check, |_| Purpose::Sync);
        let fetch =
            || self.list_by_name(purpose, namespace, name, query(), items::accept(type_info));
        Ok(items::page(type_info, &retry_throttled(fetch).await?, pool)?.pop())
    }

    /// How many objects there are: `at` an exact version, or else now. The apiserver counts them only
    /// for a list without selectors.
    pub(crate) async fn count(&self, at: Option<ResourceVersion>) -> Result<Option<usize>, Error> {
        if !self.selectors.is_none() {
            return Ok(None);
        }
        let mut query = exactly(at, Parameters::default());
        query.set("limit", 1);
        let url = query.url(&self.id.path());
        let fetched = self
            .upstream
            .fetch(Purpose::Check, &url, partial::ACCEPT_LIST)
            .await?;
        Ok(list::count(fetched.document()?))
    }
}

fn exactly(at: Option<ResourceVersion>, mut query: Parameters<'_>) -> Parameters<'_> {
    if let Some(version) = at {
        query.set("resourceVersion", version);
        query.set("resourceVersionMatch", "Exact");
    }
    query
}

/// Words a refusal of an empty read as that of the whole list, since no user knows [`UNUSED`].
fn without_unused_names(mut error: Error) -> Error {
    if let Error::Status(status) = &mut error {
        status.message = status
            .message
            .replace(
                &format!("in the namespace {UNUSED:?}"),
                "at the cluster scope",
            )
            .replace(&format!(" {UNUSED:?} is forbidden"), " is forbidden");
    }
    error
}

impl<L: ListWatch> RevisionSource for Collection<L> {
    fn is_remote(&self) -> bool {
        self.upstream.is_remote()
    }

    fn past_changes(
        &self,
        after: ResourceVersion,
        until: ResourceVersion,
    ) -> BoxFuture<'_, Result<Option<Vec<PastChange>>, Error>> {
        Box::pin(async move {
            let span = Span {
                after,
                until,
                limit: MAX_PAST_CHANGES,
                duration: SHORT_WATCH,
            };
            let Replay { changes, end, .. } = self.changes_between(Purpose::Check, span).await?;
            // Events get no bookmark. They come straight from etcd, so no cache of upstream's can lag.
            let is_whole =
                end == End::Complete || (end == End::Timeout && self.id.resource.is_event());
            Ok(is_whole.then_some(changes))
        })
    }

    fn revision(
        &self,
        purpose: Purpose,
        namespaced: bool,
        held: ResourceVersion,
    ) -> BoxFuture<'_, Result<Revision, Error>> {
        Box::pin(async move {
            let (path, mut query) = self.empty_read(namespaced, "");
            let probe = async |url: String| {
                let list = self.upstream.fetch(purpose, &url, JSON).await;
                let list = list.map_err(without_unused_names)?;
                let version = ListMeta::read(&list.document()?).required_version()?;
                Ok(match is_hit(&list.headers) {
                    true => Revision::Cached(version),
                    false => Revision::Etcd(version),
                })
            };
            match probe(query.url(&path)).await? {
                // Another replica may just have had a later bookmark, so only etcd can tell.
                Revision::Cached(version) if version < held => {
                    query.set(PAST_INSTANCES, true);
                    probe(query.url(&path)).await
                }
                revision => Ok(revision),
            }
        })
    }

    fn page_of_one<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> BoxFuture<'a, Result<(ListMeta, usize), Error>> {
        Box::pin(async move {
            let mut query = self.selectors.query();
            query.set("resourceVersion", 0);
            query.set("limit", 1);
            // Bare rows are the smallest form, in case the limit is ignored.
            query.set("includeObject", "None");
            let namespace = namespace.or(self.id.namespace.as_deref());
            let url = query.url(&self.id.resource.collection_path(namespace));
            let fetched = self
                .upstream
                .fetch(Purpose::Check, &url, table::ACCEPT)
                .await?;
            let page = fetched.document()?;
            let meta = ListMeta::read(&page);
            let count = match page {
                Document::Json(page) if table::is_table(&page) => page.each("rows").count(),
                page => list::items(page)?.len(),
            };
            Ok((meta, count))
        })
    }

    fn compare<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        version: ResourceVersion,
        depth: Depth,
    ) -> BoxFuture<'a, Result<Option<Difference>, Error>> {
        Box::pin(difference::compare(
            &self.upstream,
            self.id.path(),
            snapshot,
            version,
            depth,
        ))
    }

    fn object_version<'a>(
        &'a self,
        namespace: Option<&'a str>,
        name: &'a str,
    ) -> BoxFuture<'a, Result<ResourceVersion, Error>> {
        Box::pin(async move {
            let collection = self.id.resource.collection_path(namespace);
            let path = format!("{collection}/{}", escape_segment(name));
            let object = self
                .upstream
                .fetch(Purpose::Proof, &path, partial::ACCEPT)
                .await?;
            Ok(object.document()?.metadata()?.required_version()?)
        })
    }

    fn object_revision<'a>(
        &'a self,
        namespace: Option<&'a str>,
        name: &'a str,
    ) -> BoxFuture<'a, Result<ObjectRevision, Error>> {
        Box::pin(async move {
            let (namespace, query) = (namespace.unwrap_or_default(), Parameters::default());
            let fetched = self
                .list_by_name(Purpose::Proof, namespace, name, query, partial::ACCEPT_LIST)
                .await?;
            let found = fetched.document()?;
            let revision = ListMeta::read(&found).required_version()?;
            let version = list::items(found)?
                .pop()
                .map(|item| item.metadata()?.required_version());
            Ok(ObjectRevision {
                revision,
                version: version.transpose()?,
            })
        })
    }
}
