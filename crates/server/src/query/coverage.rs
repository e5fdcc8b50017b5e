//! The snapshots that a query looks through, and an account of what they lack.

use super::{
    access::{MAX_REVIEWED_TYPES, scope},
    answer::{Answer, Covered, ObjectRef, SkipReason, Skipped},
    service::{Call, Era},
};
use crate::{
    auth::{Grant, Mode},
    moment::not_recorded,
    request::ApiError,
};
use futures_util::future::join_all;
use http::StatusCode;
use informerd_cacher::{Cacher, KeyFilter, Miss, QueriedType, ResourceArg, TypeRead};
use informerd_store::{Object, Selection, Snapshot, TypeInfo};
use informerd_wire::{Status, fields::FieldSelector, options::Selectors};
use itertools::Itertools;
use std::{sync::Arc, time::Duration};

#[derive(Default)]
pub(super) struct Coverage {
    /// In the order of their types' names, and then of their namespaces.
    pub(super) sources: Vec<Source>,
    skipped: Vec<Skipped>,
    /// There were too many types to review the caller's rights to all.
    has_unreviewed: bool,
}

/// One cache's part in a query. Its public methods give only what the asker may list.
pub struct Source {
    pub(super) cacher: Arc<Cacher>,
    pub(super) snapshot: Snapshot,
    /// Selects the objects in `namespace`.
    pub(super) scope: Selection,
    /// The namespace that is read, unless all are.
    pub(super) namespace: Option<String>,
    /// The cache's namespace, if the query is about more.
    pub(super) only_namespace: Option<String>,
    stale: Option<Duration>,
}

impl Call<'_> {
    /// Reads the types that `args` stand for, or without any all that are cached.
    pub(super) async fn cover_named(
        &self,
        args: &[ResourceArg],
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Coverage, ApiError> {
        let types = self.types(args, namespace).await?;
        let mut coverage = self.cover(types, namespace, name).await?;
        if args.is_empty() {
            coverage.skip_other_types(self.why_not_other_types());
        }
        Ok(coverage)
    }

    /// Reads each of `types` that the caller may list. Fails if that leaves only types which can't
    /// be read. A query about one `name` waits for no write to another.
    pub(super) async fn cover(
        &self,
        types: Vec<QueriedType>,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Coverage, ApiError> {
        let (allowed, mut coverage) = self.permit(types, namespace).await?;
        let reads = self.read_all(&allowed, namespace, name).await;
        for ((queried, grant), reads) in allowed.iter().zip(reads) {
            match reads {
                Ok(reads) => coverage.add(queried, *grant, namespace, reads),
                Err(error) => coverage.skip_unrecorded(queried, error)?,
            }
        }
        coverage.check(false).map(|()| coverage)
    }

    /// Those of `types` that the caller may list, in the order of their names, and a coverage that
    /// skips the others.
    pub(super) async fn permit(
        &self,
        types: Vec<QueriedType>,
        namespace: Option<&str>,
    ) -> Result<(Vec<(QueriedType, Grant)>, Coverage), ApiError> {
        let types = types
            .into_iter()
            .unique_by(|it| it.api.resource.qualified());
        let types = types.collect_vec();
        let grants = self.grants(&types, namespace).await?;
        let mut coverage = Coverage {
            has_unreviewed: grants.len() < types.len(),
            ..Coverage::default()
        };
        let mut allowed: Vec<(QueriedType, Grant)> = Vec::new();
        for (queried, grant) in types.into_iter().zip(grants) {
            // Both groups of Events show the same objects.
            let is_twin = |(other, _): &(QueriedType, _)| {
                other.api.resource.shares_storage(&queried.api.resource)
            };
            match grant {
                Some(_) if !queried.named && allowed.iter().any(is_twin) => {}
                Some(grant) => allowed.push((queried, grant)),
                None if queried.named => coverage.skip(&queried, None, SkipReason::Forbidden),
                None => {}
            }
        }
        allowed.sort_by_cached_key(|(queried, _)| queried.api.resource.qualified());
        Ok((allowed, coverage))
    }

    /// The reads of each type. Only a read of the past has an error.
    pub(super) async fn read_all(
        &self,
        allowed: &[(QueriedType, Grant)],
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Vec<Result<Vec<TypeRead>, ApiError>> {
        let reads = allowed.iter().map(|(queried, grant)| {
            let key_filter = KeyFilter {
                namespace: scope(queried, namespace).map(str::to_owned),
                name: name.map(str::to_owned),
            };
            self.read(queried, *grant, key_filter)
        });
        join_all(reads.collect_vec()).await
    }

    async fn read(
        &self,
        queried: &QueriedType,
        grant: Grant,
        key_filter: KeyFilter,
    ) -> Result<Vec<TypeRead>, ApiError> {
        if let Era::Past(moment, _) = &self.era {
            return moment.read_type(queried, key_filter.namespace).await;
        }
        if let Mode::Shared(guard) = &self.service.mode
            && guard.hides(&queried.api.resource).await
        {
            return Ok(vec![TypeRead {
                namespace: key_filter.namespace,
                result: Err(Miss::NotCached),
            }]);
        }
        let caches = &self.service.caches;
        let request = Some(&*self.asker.info).filter(|_| matches!(self.era, Era::Present));
        Ok(caches
            .read_type(request, queried, key_filter, grant.permission)
            .await)
    }

    /// Why a query that names no types has left some out.
    pub(super) fn why_not_other_types(&self) -> &'static str {
        match (&self.service.mode, &self.era) {
            (Mode::Caller(_), Era::Past(..)) => {
                "only recorded types that you may list were looked at"
            }
            (Mode::Shared(_), Era::Past(..)) => "only recorded types were looked at",
            (Mode::Caller(_), _) => "only cached types that you may list were looked at",
            (Mode::Shared(_), _) => "only cached types were looked at",
        }
    }
}

impl Coverage {
    pub(super) fn add(
        &mut self,
        queried: &QueriedType,
        grant: Grant,
        namespace: Option<&str>,
        reads: Vec<TypeRead>,
    ) {
        for read in reads {
            self.add_one(queried, grant, scope(queried, namespace), read);
        }
    }

    /// Fails if all types were skipped, and the query `has_others` from no other source.
    pub(super) fn check(&mut self, has_others: bool) -> Result<(), ApiError> {
        if self.sources.is_empty() && !has_others && !self.skipped.is_empty() {
            return Err(self.refusal());
        }
        if self.has_unreviewed {
            self.skip_other_types(format!(
                "a query reviews your rights to only {MAX_REVIEWED_TYPES} types"
            ));
        }
        Ok(())
    }

    /// Takes the error of a read of the past. Any but that of a gap ends the query.
    pub(super) fn skip_unrecorded(
        &mut self,
        queried: &QueriedType,
        error: ApiError,
    ) -> Result<(), ApiError> {
        let status = Status::from(error);
        if status.code != StatusCode::GONE.as_u16() {
            return Err(status.into());
        }
        let message = status.message.trim_start_matches("informerd: ");
        self.skip_because(queried, None, SkipReason::NotRecorded, message);
        Ok(())
    }

    fn add_one(
        &mut self,
        queried: &QueriedType,
        grant: Grant,
        asked: Option<&str>,
        read: TypeRead,
    ) {
        let only_namespace = read.namespace.filter(|_| asked.is_none());
        let source = read.result.and_then(|(cacher, read)| {
            let namespace = asked.or(only_namespace.as_deref());
            Ok(Source {
                cacher,
                scope: Selection::within(
                    read.snapshot.type_info(),
                    namespace,
                    &Selectors::default(),
                )?,
                snapshot: read.snapshot,
                namespace: namespace.map(str::to_owned),
                only_namespace: only_namespace.clone(),
                stale: read.stale.max(grant.stale),
            })
        });
        match source {
            Ok(source) => self.sources.push(source),
            Err(miss) => self.skip(queried, only_namespace, miss.into()),
        }
    }

    pub(super) fn skip(
        &mut self,
        queried: &QueriedType,
        namespace: Option<String>,
        reason: SkipReason,
    ) {
        let resource = &queried.api.resource;
        let message = match reason {
            SkipReason::NotCached if resource.holds_secrets() => {
                "it holds Secrets, which are cached only if --resource names them and informerd may list them"
            }
            SkipReason::NotCached => {
                "there is no cache of it in JSON; see --resource, --on-demand and /informerd/readyz"
            }
            SkipReason::OutsideScope => "it is cached only in other namespaces",
            SkipReason::Memory => "it doesn't fit in --memory-limit",
            SkipReason::Forbidden => "you may not list it",
            SkipReason::Syncing => "its cache is still being filled",
            SkipReason::Stale => "its cache is out of touch with the apiserver",
            SkipReason::PendingWrite => "its cache has yet to see a write",
            SkipReason::Unproven => "its cache can't be proved current",
            SkipReason::NotRecorded => "it was not recorded at those times",
        };
        self.skip_because(queried, namespace, reason, message);
    }

    fn skip_because(
        &mut self,
        queried: &QueriedType,
        namespace: Option<String>,
        reason: SkipReason,
        message: &str,
    ) {
        self.skipped.push(Skipped {
            resource: queried.api.resource.qualified(),
            namespace,
            named: queried.named,
            reason,
            message: message.to_owned(),
        });
    }

    pub(super) fn skip_other_types(&mut self, message: impl Into<String>) {
        self.skipped.push(Skipped {
            resource: Skipped::OTHER_TYPES.to_owned(),
            namespace: None,
            named: false,
            reason: SkipReason::NotCached,
            message: message.into(),
        });
    }

    /// The error of a query that could read nothing.
    fn refusal(&self) -> ApiError {
        let causes = self.skipped.iter().take(10);
        let causes = causes.map(|it| format!("{}: {}", it.resource, it.message));
        let message = format!("no cache can answer this query. {}", { causes }.join(". "));
        let mut reasons = self.skipped.iter().map(|it| it.reason);
        if reasons.clone().any(SkipReason::is_transient) {
            ApiError::too_many_requests(message)
        } else if reasons.contains(&SkipReason::NotRecorded) {
            not_recorded(message)
        } else {
            ApiError::bad_request(message)
        }
    }

    /// The answer's `covered` is in the order of the sources.
    pub(super) fn answer<T>(&self, items: Vec<T>, truncated: bool) -> Answer<T> {
        Answer {
            items,
            complete: !truncated
                && self.skipped.is_empty()
                && self.sources.iter().all(Source::is_whole),
            truncated,
            covered: self.sources.iter().map(Source::covered).collect(),
            skipped: self.skipped.clone(),
        }
    }
}

impl Source {
    pub fn type_info(&self) -> &TypeInfo {
        self.snapshot.type_info()
    }

    /// `namespace` is empty for a cluster-scoped object.
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        self.snapshot
            .get(Some(namespace), name)
            .filter(|it| self.scope.matches(it))
    }

    /// The matches in `namespace`, or in all if that is empty. None matches a field that the type lacks.
    pub fn select(&self, namespace: &str, selectors: &Selectors) -> Vec<&Arc<Object>> {
        let wanted = Some(namespace).filter(|it| !it.is_empty() && self.type_info().namespaced);
        let held = self.namespace.as_deref();
        match Selection::within(self.type_info(), held.or(wanted), selectors) {
            Ok(query) if held.zip(wanted).is_none_or(|(a, b)| a == b) => {
                self.snapshot.select(&query, "").collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether an object that it lacks in `namespace` doesn't exist.
    pub fn has_all_in(&self, namespace: &str) -> bool {
        !self.type_info().is_narrowed()
            && self.namespace.as_deref().is_none_or(|it| it == namespace)
    }

    /// As for the garbage collector, a namespaced owner has children only in its own namespace.
    pub fn owned_by(&self, owner: &Object) -> Vec<&Arc<Object>> {
        let selectors = Selectors {
            fields: FieldSelector::requiring("index.owner", owner.uid()),
            ..Selectors::default()
        };
        match owner.namespace().is_empty() || self.type_info().namespaced {
            true => self.select(owner.namespace(), &selectors),
            false => Vec::new(),
        }
    }

    pub fn reference(&self, object: &Object) -> ObjectRef {
        let type_info = self.snapshot.type_info();
        ObjectRef {
            api_version: type_info.api_version.clone(),
            kind: type_info.kind.clone(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
        }
    }

    pub(super) fn is_stale(&self) -> bool {
        self.stale.is_some()
    }

    fn is_whole(&self) -> bool {
        self.only_namespace.is_none()
            && !self.is_stale()
            && !self.snapshot.type_info().is_narrowed()
    }

    fn covered(&self) -> Covered {
        let type_info = self.snapshot.type_info();
        let selector = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Covered {
            resource: type_info.resource.qualified(),
            namespace: self.only_namespace.clone(),
            optional: false,
            label_selector: selector(type_info.selectors.labels()),
            field_selector: selector(type_info.selectors.fields()),
            stale_seconds: self.stale.map(|age| age.as_secs()),
            since: None,
            gaps: Vec::new(),
            folded: None,
        }
    }
}

impl From<Miss> for SkipReason {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::OutsideScope => Self::OutsideScope,
            Miss::Memory => Self::Memory,
            Miss::Syncing => Self::Syncing,
            Miss::Stale => Self::Stale,
            Miss::PendingWrite => Self::PendingWrite,
            Miss::Unproven => Self::Unproven,
            // The other misses take a selector or a version, and a query reads with neither.
            _ => Self::NotCached,
        }
    }
}
