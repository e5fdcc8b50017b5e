//! `/informerd/tree`: what an object owns, by `ownerReferences`.

use super::{
    access::scope,
    answer::TreeItem,
    coverage::Source,
    error::QueryError,
    items::Room,
    owned_types::owned_types,
    question::{MAX_ITEMS, Tree},
    service::{Answered, Asker, Call, Extension, QueryService},
};
use crate::{query_pool::Work, request::ApiError};
use foldhash::HashSet;
use http::StatusCode;
use informerd_cacher::QueriedType;
use informerd_store::Object;
use informerd_wire::json::Node;
use jiff::Timestamp;
use std::sync::Arc;

/// Each level nests the JSON twice, and some parsers stop at 128.
const MAX_LEVELS: usize = 50;

impl QueryService {
    pub async fn tree(
        &self,
        asker: &Asker,
        question: Tree,
    ) -> Result<Answered<TreeItem>, QueryError> {
        let call = self.admit(asker).await?;
        let (namespace, name) = (
            question.namespace.as_ref().map(|it| &*it.0),
            &*question.name.0,
        );
        let root_type = call
            .types(&[question.resource.0], namespace)
            .await?
            .remove(0);
        let namespace = scope(&root_type, namespace);
        let (root_source, root) = find_root(&call, &root_type, namespace, name).await?;

        let mut types = owned_types(&call, &root_type.api.resource);
        types.insert(0, root_type);
        types.extend(call.types(&[], namespace).await?);
        // A namespaced object can't own a cluster-scoped one.
        types.retain(|queried| queried.api.namespaced || namespace.is_none());
        let mut coverage = call.cover(types, namespace, None).await?;
        coverage.skip_other_types(call.why_not_other_types());

        let (extension, now) = (self.extension.clone(), call.now());
        let query = move |work: &Work<'_>| {
            let mut walk = Walk {
                sources: &coverage.sources,
                work,
                extension: &*extension,
                now,
                visited: HashSet::default(),
                room: Room::new(work, MAX_ITEMS),
                truncated: false,
            };
            let top = walk.item(&root_source, &root, 1)?;
            Ok(coverage.answer(Vec::from_iter(top), walk.truncated))
        };
        call.run(query).await
    }
}

pub(super) async fn find_root(
    call: &Call<'_>,
    queried: &QueriedType,
    namespace: Option<&str>,
    name: &str,
) -> Result<(Source, Arc<Object>), ApiError> {
    let resource = queried.api.resource.qualified();
    call.check_namespace(queried, namespace).await?;
    let coverage = call.cover(vec![queried.clone()], namespace, Some(name));
    let source = coverage.await?.sources.remove(0);
    match source.snapshot.get(namespace, name).cloned() {
        Some(root) => Ok((source, root)),
        None if source.snapshot.type_info().is_narrowed() => Err(ApiError::bad_request(
            format_args!("{resource} {name:?} is not among those that the cache's selectors match"),
        )),
        None if source.is_stale() => Err(ApiError::too_many_requests(format_args!(
            "{resource} {name:?} is not in the cache, which is out of touch with the apiserver"
        ))),
        None => Err(ApiError::new(
            StatusCode::NOT_FOUND,
            format_args!("{resource} {name:?} not found"),
        )),
    }
}

struct Walk<'a> {
    sources: &'a [Source],
    work: &'a Work<'a>,
    extension: &'a dyn Extension,
    now: Timestamp,
    /// The uids of the objects whose children are listed. Owners can form a cycle.
    visited: HashSet<String>,
    room: Room<'a>,
    truncated: bool,
}

impl Walk<'_> {
    fn status(&self, source: &Source, object: &Object) -> String {
        let mut json = Vec::new();
        object.write_item(&mut json);
        let shown =
            Node::from_bytes(&json).filter(|_| !source.type_info().resource.holds_secrets());
        shown
            .map(|it| self.extension.status(source.type_info(), &it, self.now))
            .unwrap_or_default()
    }

    /// Returns `None` if the tree has no room for the object.
    fn item(
        &mut self,
        source: &Source,
        object: &Object,
        level: usize,
    ) -> Result<Option<TreeItem>, ApiError> {
        if level > MAX_LEVELS || !self.work.may_read(object) {
            self.truncated = true;
            return Ok(None);
        }
        let mut item = TreeItem {
            object: source.reference(object),
            status: self.status(source, object),
            repeated: false,
            truncated: false,
            children: Vec::new(),
        };
        if !self.room.admit(&item)? {
            self.truncated = true;
            return Ok(None);
        }
        item.repeated = !self.visited.insert(object.uid().to_owned());
        if item.repeated {
            return Ok(Some(item));
        }
        for source in self.sources {
            for child in source.owned_by(object) {
                match self.item(source, child, level + 1)? {
                    Some(child) => item.children.push(child),
                    None => {
                        item.truncated = true;
                        return Ok(Some(item));
                    }
                }
            }
        }
        Ok(Some(item))
    }
}
