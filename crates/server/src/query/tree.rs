//! `/informerd/tree`: what an object owns, by `ownerReferences`.

use super::{
    access::scope,
    answer::TreeItem,
    coverage::Source,
    items::Room,
    owned_types::owned_types,
    question::{MAX_ITEMS, Tree},
    service::{Answered, Asker, Call, QueryError, QueryService},
};
use crate::{query_pool::Work, request::ApiError};
use foldhash::HashSet;
use http::StatusCode;
use informerd_cacher::QueriedType;
use informerd_store::{Object, Selection};
use informerd_wire::{fields::FieldSelector, options::Selectors};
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

        let query = move |work: &Work<'_>| {
            let mut walk = Walk {
                sources: &coverage.sources,
                work,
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

async fn find_root(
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
    /// The uids of the objects whose children are listed. Owners can form a cycle.
    visited: HashSet<String>,
    room: Room<'a>,
    truncated: bool,
}

impl Walk<'_> {
    /// Returns `None` if the tree has no room for the object.
    fn item(
        &mut self,
        source: &Source,
        object: &Object,
        level: usize,
    ) -> Result<Option<TreeItem>, ApiError> {
        let mut item = TreeItem {
            object: source.reference(object),
            repeated: false,
            truncated: false,
            children: Vec::new(),
        };
        if level > MAX_LEVELS || !self.work.may_read(object) || !self.room.admit(&item)? {
            self.truncated = true;
            return Ok(None);
        }
        item.repeated = !self.visited.insert(object.uid().to_owned());
        if item.repeated {
            return Ok(Some(item));
        }
        for source in self.sources {
            let Some(owned) = owned_by(object, source) else {
                continue;
            };
            for child in source.snapshot.select(&owned, "") {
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

/// As for the garbage collector, a namespaced owner has children only in its own namespace.
fn owned_by(owner: &Object, source: &Source) -> Option<Selection> {
    let type_info = source.snapshot.type_info();
    let namespace = match (owner.namespace(), source.only_namespace.as_deref()) {
        ("", held) => held,
        (own, held) if type_info.namespaced && held.is_none_or(|it| it == own) => Some(own),
        _ => return None,
    };
    let selectors = Selectors {
        fields: FieldSelector::requiring("index.owner", owner.uid()),
        ..Selectors::default()
    };
    let query = Selection::within(type_info, namespace, &selectors);
    Some(query.expect("every cache in JSON has that index"))
}
