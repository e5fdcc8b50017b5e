//! Which types a query is about, and which of them its caller may list.
//!
//! A caller learns nothing about a type that it may not list, not even whether it is cached.

use super::service::{Asker, Call, Era, QueryService};
use crate::{
    auth::{Authorizer, Caller, Grant, Mode, check_no_impersonation, check_origin},
    moment::Moment,
    request::ApiError,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_cacher::{QueriedType, ResourceArg};
use informerd_upstream::discovery::ApiResource;
use std::time::SystemTime;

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
    /// Refuses what no review could allow, and waits until the types of the asker's time are known.
    pub(super) async fn admit<'a>(&'a self, asker: &'a Asker) -> Result<Call<'a>, ApiError> {
        let call = self.admit_asker(asker).await?;
        match asker.info.at {
            Some(time) => call.at(time).await,
            None => call.knows_types().await.map(|()| call),
        }
    }

    /// Like [`Self::admit`], for a call in the present that may do without upstream's types.
    pub(super) async fn admit_asker<'a>(&'a self, asker: &'a Asker) -> Result<Call<'a>, ApiError> {
        asker.note_query();
        let call = Call {
            service: self,
            asker,
            era: Era::Present,
        };
        if let Some((authorizer, caller)) = call.reviewer()? {
            authorizer.note_read(caller);
            authorizer.admit(caller).await?;
        } else {
            check_origin(&asker.info.head, &asker.info.connection)?;
            check_no_impersonation(&asker.info)?;
        }
        Ok(call)
    }
}

impl Call<'_> {
    /// The same call about a moment of the past.
    pub(super) async fn at(&self, time: SystemTime) -> Result<Self, ApiError> {
        // The error for a time that wasn't recorded names others that were.
        self.may_learn_of_types().await?;
        let moment = Moment::at(self.service.record.as_ref(), time).await?;
        let served = moment.discovery().await?.resources.clone();
        Ok(Self {
            era: Era::Past(moment, served),
            ..*self
        })
    }

    pub(super) async fn knows_types(&self) -> Result<(), ApiError> {
        match self.service.caches.registry.knows_types().await {
            true => Ok(()),
            false => Err(ApiError::too_many_requests(
                "the apiserver has not yet said which types it serves",
            )),
        }
    }

    /// The types that `args` stand for, or without any all cached types that `namespace` can have.
    pub(super) async fn types(
        &self,
        args: &[ResourceArg],
        namespace: Option<&str>,
    ) -> Result<Vec<QueriedType>, ApiError> {
        let registry = &self.service.caches.registry;
        if args.is_empty() {
            let mut types = match &self.era {
                Era::Past(moment, served) => {
                    let is_recorded =
                        |api: &&ApiResource| moment.scopes().any(|it| it.resource == api.resource);
                    served
                        .iter()
                        .filter(is_recorded)
                        .map(QueriedType::unnamed)
                        .collect()
                }
                _ => registry.cached_types(),
            };
            types.retain(|queried| queried.api.namespaced || namespace.is_none());
            return Ok(types);
        }
        let resolve = || {
            let each = args.iter().map(|arg| self.types_named(arg));
            Ok(each.collect::<Result<Vec<_>, String>>()?.concat())
        };
        if let Ok(types) = resolve() {
            return Ok(types);
        }
        self.may_learn_of_types().await?;
        if let Era::Present = self.era {
            registry.catalog().look_for_new_types().await;
        }
        resolve().map_err(|message: String| ApiError::bad_request(message))
    }

    /// The message of an error tells which types are served.
    pub(super) fn types_named(&self, arg: &ResourceArg) -> Result<Vec<QueriedType>, String> {
        match &self.era {
            Era::Past(_, served) => QueriedType::named(arg, served),
            _ => self.service.caches.registry.types_named(arg),
        }
    }

    /// Fails if one object of the type can't be named without the namespace that is missing.
    pub(super) async fn check_namespace(
        &self,
        queried: &QueriedType,
        namespace: Option<&str>,
    ) -> Result<(), ApiError> {
        if !queried.api.namespaced || namespace.is_some() {
            return Ok(());
        }
        self.may_learn_of_types().await?;
        Err(ApiError::bad_request(format_args!(
            "the parameter namespace is missing, and {} are namespaced",
            queried.api.resource.qualified()
        )))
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
