//! Finds all that an object owns or has owned, through the types that the caller may list.

use super::{
    Window,
    members::Members,
    recorded::{self, RecordedType},
};
use crate::{
    query::{
        access::scope,
        answer::ObjectRef,
        coverage::{Coverage, Source},
        question::{Changes, Subject},
        service::Call,
    },
    query_pool::Work,
    request::ApiError,
};
use foldhash::{HashMap, HashSet};
use informerd_cacher::{
    QueriedType,
    past::{Names, OwnerName},
};
use informerd_store::{Object, key};
use informerd_wire::{GroupVersionResource, json::Node};
use std::sync::Arc;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Member {
    resource: String,
    namespace: String,
    name: OwnerName,
}

/// The objects that name each owner.
type Owned = HashMap<OwnerName, HashSet<Member>>;

impl Member {
    fn new(resource: &GroupVersionResource, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            resource: resource.qualified(),
            namespace: namespace.into(),
            name: OwnerName {
                group: resource.group.clone(),
                kind: kind.into(),
                name: name.into(),
            },
        }
    }
}

impl Call<'_> {
    /// `root` is the type of the family's top object, if the question has one.
    pub(super) async fn members(
        &self,
        question: &Changes,
        root: Option<&QueriedType>,
        coverages: Vec<Arc<Coverage>>,
        recorded: &[RecordedType],
        window: &Window,
    ) -> Result<Members, ApiError> {
        if let Subject::Objects(objects) = &question.subject {
            let held = coverages
                .iter()
                .flat_map(|it| &it.sources)
                .map(Source::type_info);
            let types = held.map(|it| (&it.resource, &*it.kind));
            return Ok(listed(
                objects,
                types.chain(recorded.iter().map(|it| (&it.scope.resource, &*it.kind))),
            ));
        }
        let (Subject::Family(_, name), Some(root)) = (&question.subject, root) else {
            return Ok(Members::Alike(
                question
                    .name()
                    .map_or(Names::All, |it| Names::One(it.into())),
            ));
        };
        let namespace = scope(root, question.namespace()).unwrap_or("");
        let root = Member::new(&root.api.resource, &root.api.kind, namespace, &name.0);
        let mut owned = Owned::default();
        if let Some(record) = self
            .service
            .record
            .as_ref()
            .filter(|_| !recorded.is_empty())
        {
            let filter = recorded::filter(recorded, &Members::Alike(Names::All), window);
            for it in record.owners(filter).await.map_err(ApiError::unavailable)? {
                let RecordedType { scope, kind, .. } = &recorded[it.scope];
                let member = Member::new(&scope.resource, kind, &it.namespace, &it.name);
                owned.entry(it.owner).or_default().insert(member);
            }
        }
        let found = self.work(move |work| {
            for source in coverages.iter().flat_map(|it| &it.sources) {
                add_owners(source, &mut owned, work);
            }
            Ok(descendants(root, &owned))
        });
        Ok(found.await?.0)
    }
}

/// Takes each type with its kind.
fn listed<'a>(
    objects: &[ObjectRef],
    types: impl Iterator<Item = (&'a GroupVersionResource, &'a str)>,
) -> Members {
    let keys = types.map(|(resource, kind)| {
        let own = objects
            .iter()
            .filter(|it| it.group_and_kind() == (&resource.group, kind));
        (
            resource.qualified(),
            own.map(|it| key(Some(&it.namespace), &it.name)).collect(),
        )
    });
    Members::by_type(keys)
}

/// Looks at a cache's objects, and at those that its history has seen deleted.
fn add_owners(source: &Source, owned: &mut Owned, work: &Work<'_>) {
    let (snapshot, type_info) = (&source.snapshot, source.snapshot.type_info());
    let deletions = source
        .cacher
        .changes_before(snapshot)
        .filter(|it| it.after.is_none());
    let deleted = deletions
        .filter_map(|it| it.before.clone())
        .filter(|it| source.scope.matches(it));
    let objects = snapshot.select(&source.scope, "").cloned().chain(deleted);
    for object in objects.take_while(|it: &Arc<Object>| work.may_read(it)) {
        let owners = object.metadata(|it| Node::from_bytes(it).as_ref().map(OwnerName::all_in));
        for owner in owners.into_iter().flatten() {
            let member = Member::new(
                &type_info.resource,
                &type_info.kind,
                object.namespace(),
                object.name(),
            );
            owned.entry(owner).or_default().insert(member);
        }
    }
}

/// As for the garbage collector, a namespaced owner has children only in its own namespace.
fn descendants(root: Member, owned: &Owned) -> Members {
    let mut keys = HashMap::<String, HashSet<String>>::default();
    let mut pending = vec![&root];
    while let Some(member) = pending.pop() {
        let key = key(Some(&member.namespace), &member.name.name);
        if keys.entry(member.resource.clone()).or_default().insert(key) {
            let children = owned.get(&member.name).into_iter().flatten();
            pending.extend(
                children
                    .filter(|it| member.namespace.is_empty() || it.namespace == member.namespace),
            );
        }
    }
    Members::by_type(keys)
}
