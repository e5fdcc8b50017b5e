//! Queries that another crate defines. It says which types it needs, and gets those that its asker
//! may list.

use super::{
    access::scope,
    answer::ChangeItem,
    coverage::Source,
    error::QueryError,
    items::Room,
    question::{Changes, Limit, Namespace, OneType, Text, Types},
    service::{Answered, Asker, Call, QueryService},
    tree::find_root,
};
use crate::query_pool::Work;
use informerd_cacher::{Memo, MemoSpan, Memory, QueriedType};
use informerd_store::Object;
use informerd_upstream::discovery::ApiResource;
use informerd_wire::json::Pace;
use jiff::Timestamp;
use serde::Serialize;
use std::{hash::Hash, slice, sync::Arc};

/// A query that has been admitted. Under `/informerd/at/TIME`, all that it reads is from that time.
pub struct Query<'a>(Call<'a>);

pub struct Survey {
    /// Caches of these are started, and each that can't be read is named in the answer.
    pub needed: Vec<ApiResource>,
    /// These are read if they are cached and the asker may list them. `None` if no other type matters.
    pub others: Option<Vec<ApiResource>>,
    /// A cluster-scoped type is read whole.
    pub namespace: Option<Namespace>,
    pub limit: Limit,
}

/// The objects of a [`Survey`], on the asker's share of the cores.
pub struct Scan<'a> {
    sources: &'a [Source],
    served: &'a [ApiResource],
    work: &'a Work<'a>,
    memory: &'a Arc<Memory>,
    now: Timestamp,
}

impl QueryService {
    pub async fn begin<'a>(&'a self, asker: &'a Asker) -> Result<Query<'a>, QueryError> {
        Ok(Query(self.admit(asker).await?))
    }
}

impl Query<'_> {
    /// The types that `types` names, which may be none.
    pub async fn resolve(&self, types: &Types) -> Result<Vec<ApiResource>, QueryError> {
        match &*types.0 {
            [] => Ok(Vec::new()),
            args => Ok(apis(self.0.types(args, None).await?)),
        }
    }

    pub async fn cached_types(&self) -> Result<Vec<ApiResource>, QueryError> {
        Ok(apis(self.0.types(&[], None).await?))
    }

    /// Takes groups and kinds, and returns the preferred version of each that is served.
    pub fn types_of(&self, kinds: &[(&str, &str)]) -> Vec<ApiResource> {
        let served = self.0.served();
        let find = |kind: &(&str, &str)| {
            served
                .iter()
                .find(|it| (&*it.resource.group, &*it.kind) == *kind)
        };
        kinds.iter().filter_map(find).cloned().collect()
    }

    /// The type of one object. Fails unless that object exists.
    pub async fn find(
        &self,
        resource: &OneType,
        namespace: Option<&Namespace>,
        name: &Text,
    ) -> Result<ApiResource, QueryError> {
        let namespace = namespace.map(Namespace::as_str);
        let queried = self
            .0
            .types(slice::from_ref(&resource.0), namespace)
            .await?
            .remove(0);
        find_root(&self.0, &queried, scope(&queried, namespace), &name.0).await?;
        Ok(queried.api)
    }

    pub async fn scan<T: Serialize + Send + 'static>(
        &self,
        survey: Survey,
        find: impl FnOnce(&Scan<'_>) -> Result<Vec<T>, QueryError> + Send + 'static,
    ) -> Result<Answered<T>, QueryError> {
        let needed = survey.needed.iter().map(|api| QueriedType {
            named: true,
            ..QueriedType::unnamed(api)
        });
        let types = needed
            .chain(survey.others.iter().flatten().map(QueriedType::unnamed))
            .collect();
        let mut coverage = self
            .0
            .cover(
                types,
                survey.namespace.as_ref().map(Namespace::as_str),
                None,
            )
            .await?;
        if survey.others.is_some() {
            coverage.skip_other_types(self.0.why_not_other_types());
        }
        let (served, now) = (self.0.served(), self.0.now());
        let memory = self.0.service.caches.registry.memory().clone();
        let query = move |work: &Work<'_>| {
            let (sources, served, memory) = (&*coverage.sources, &*served, &memory);
            let found = find(&Scan {
                sources,
                served,
                work,
                memory,
                now,
            })
            .map_err(|it| it.0)?;
            let (items, truncated) = Room::new(work, survey.limit.0).fill(found.into_iter())?;
            let mut answer = coverage.answer(items, truncated);
            let needed = Vec::from_iter(survey.needed.iter().map(|it| it.resource.qualified()));
            for covered in &mut answer.covered {
                covered.optional = !needed.contains(&covered.resource);
            }
            Ok(answer)
        };
        self.0.run(query).await
    }

    pub async fn changes(&self, question: &Changes) -> Result<Answered<ChangeItem>, QueryError> {
        self.0.service.changes(self.0.asker, question.clone()).await
    }
}

fn apis(types: Vec<QueriedType>) -> Vec<ApiResource> {
    types.into_iter().map(|it| it.api).collect()
}

impl<'a> Scan<'a> {
    pub fn sources(&self) -> &'a [Source] {
        self.sources
    }

    pub fn served(&self) -> &'a [ApiResource] {
        self.served
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn pace(&self) -> Pace<'a> {
        self.work.pace
    }

    /// Ask this before reading an object. Once it says no, the scan's result is thrown away.
    pub fn may_read(&self, object: &Object) -> bool {
        self.work.may_read(object)
    }

    pub fn memo<V: Eq + Hash + Send + Sync + 'static>(
        &self,
        source: &Source,
        name: &str,
        heap_size: fn(&V) -> usize,
    ) -> Memo<V> {
        self.memory
            .memo(&source.snapshot, MemoSpan::Cache, name, heap_size)
    }
}
