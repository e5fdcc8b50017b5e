//! Which types a query is about, and which of them its caller may list.
//!
//! A caller learns nothing about a type that it may not list, not even whether it is cached.

use super::service::{Asker, Call, QueryService};
use crate::{
    auth::{Authorizer, Caller, Grant, Mode, check_no_impersonation, check_origin},
    request::ApiError,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_cacher::{QueriedType, ResourceArg};

/// Each type takes up to two reviews: one for the cluster, and one for the namespace.
pub(super) const MAX_REVIEWED_TYPES: usize = 200;
/// One query must not take all of the reviews that may be under way.
const CONCURRENT_REVIEWS: usize = 4;

/// The namespace in which a query about `namespace` reads a type.
pub(super) fn scope<'a>(queried: &QueriedType, namespace: Option<&'a str>) -> Option<&'a str> {
    namespace.filter(|_| queried.api.namespaced)
}

fn forbidden() -> ApiError {
    ApiError::forbidden(
        "you may list none of the types that this query would read; name a namespace and types that you may list",
    )
}

impl QueryService {
    /// Refuses what no review could allow, and waits until the cluster's types are known.
    pub(super) async fn admit<'a>(&'a self, asker: &'a Asker) -> Result<Call<'a>, ApiError> {
        asker.note_query();
        let call = Call {
            service: self,
            asker,
        };
        if let Some((authorizer, caller)) = call.reviewer()? {
            authorizer.note_read(caller);
            authorizer.admit(caller).await?;
        } else {
            check_origin(&asker.info.head, &asker.info.connection)?;
            check_no_impersonation(&asker.info)?;
        }
        match self.caches.registry.knows_types().await {
            true => Ok(call),
            false => Err(ApiError::too_many_requests(
                "the apiserver has not yet said which types it serves",
            )),
        }
    }
}

impl Call<'_> {
    /// The types that `args` stand for, or without any all cached types that `namespace` can have.
    pub(super) async fn types(
        &self,
        args: &[ResourceArg],
        namespace: Option<&str>,
    ) -> Result<Vec<QueriedType>, ApiError> {
        let registry = &self.service.caches.registry;
        if args.is_empty() {
            let mut types = registry.cached_types();
            types.retain(|queried| queried.api.namespaced || namespace.is_none());
            return Ok(types);
        }
        let resolve = || {
            let each = args.iter().map(|arg| registry.types_named(arg));
            Ok(each.collect::<Result<Vec<_>, String>>()?.concat())
        };
        if let Ok(types) = resolve() {
            return Ok(types);
        }
        self.may_learn_of_types().await?;
        registry.catalog().look_for_new_types().await;
        resolve().map_err(|message: String| ApiError::bad_request(message))
    }

    /// An error that tells which types the cluster serves takes the right to read discovery.
    pub(super) async fn may_learn_of_types(&self) -> Result<(), ApiError> {
        match self.reviewer()? {
            Some((authorizer, caller)) if !authorizer.may_discover(caller).await? => {
                Err(forbidden())
            }
            _ => Ok(()),
        }
    }

    /// For each of `types` in turn, the right to list it, if the caller has that. In caller mode
    /// this ends after [`MAX_REVIEWED_TYPES`].
    pub(super) async fn grants(
        &self,
        types: &[QueriedType],
        namespace: Option<&str>,
    ) -> Result<Vec<Option<Grant>>, ApiError> {
        let Some((authorizer, caller)) = self.reviewer()? else {
            return Ok(vec![Some(Grant::FULL); types.len()]);
        };
        let review = |queried| {
            let namespace = scope(queried, namespace);
            authorizer.may_list(caller, &queried.api.resource, namespace)
        };
        let mut reviews = Vec::from_iter(types.iter().take(MAX_REVIEWED_TYPES).map(review));
        let mut grants = Vec::new();
        // The first goes alone, so that a made-up token costs upstream one review.
        if !reviews.is_empty() {
            grants.push(reviews.remove(0).await?);
        }
        let others = stream::iter(reviews).buffered(CONCURRENT_REVIEWS);
        grants.extend(others.try_collect::<Vec<_>>().await?);
        match grants.iter().any(Option::is_some) {
            true => Ok(grants),
            false => Err(forbidden()),
        }
    }

    /// Returns `None` in shared mode.
    fn reviewer(&self) -> Result<Option<(&Authorizer, &Caller)>, ApiError> {
        match (&self.service.mode, &self.asker.caller) {
            (Mode::Shared(_), _) => Ok(None),
            (Mode::Caller(authorizer), Some(caller)) => Ok(Some((authorizer, caller))),
            (Mode::Caller(_), None) => Err(ApiError::forbidden("the request has no caller")),
        }
    }
}
