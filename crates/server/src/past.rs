//! The Kubernetes API under `/informerd/at/TIME`. Nothing here is forwarded, and no cache of the
//! present is read.

use crate::{
    admission::Admission,
    auth::{Caller, Mode, check_no_impersonation, check_origin, is_self_review},
    middleware::Reply,
    moment::{Moment, not_recorded},
    read::{CacheService, ReadError},
    request::{ApiError, CacheOnly, Outcome, RequestInfo, Response, WatchEnd, warning},
};
use axum::response::IntoResponse;
use http::{Method, StatusCode, header};
use informerd_cacher::past::{Record, Scope};
use informerd_wire::Status;
use std::{sync::Arc, time::SystemTime};

pub(crate) struct PastApi {
    pub(crate) record: Option<Arc<dyn Record>>,
    pub(crate) caches: CacheService,
    pub(crate) mode: Mode,
    pub(crate) admission: Admission,
}

/// The time that `request` is about, if it is for this API. Clients such as k9s first ask what they
/// may do, which is a matter of the present.
pub(crate) fn time_of(request: &RequestInfo) -> Option<SystemTime> {
    let is_review = request.head.method == Method::POST
        && request
            .path
            .as_ref()
            .is_some_and(|it| it.regular && is_self_review(it));
    request.at.filter(|_| !is_review && !request.is_admin())
}

impl PastApi {
    pub(crate) async fn reply(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
        time: SystemTime,
    ) -> Reply {
        match self.answer(request, caller, time).await {
            Ok(response) => Reply::new(Some(Outcome::Hit), response),
            Err(error) => {
                // `kubectl describe` says nothing of a list that fails, but prints warnings.
                let status = Status::from(error);
                let is_gap = status.code == StatusCode::GONE && request.path.is_some();
                let text =
                    is_gap.then(|| warning(status.message.trim_start_matches("informerd: ")));
                let mut reply = Reply::refused(status.into());
                reply
                    .response
                    .headers_mut()
                    .extend(text.map(|it| (header::WARNING, it)));
                reply
            }
        }
    }

    async fn answer(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
        time: SystemTime,
    ) -> Result<Response, ApiError> {
        if !request.head.method.is_safe() || (request.upgrades() && !request.is_watch()) {
            return Err(ApiError::forbidden("the past can only be read"));
        }
        let scope = request.path.as_ref().map(|path| Scope {
            resource: path.resource.clone(),
            namespace: path.namespace.clone(),
        });
        self.authorize(request, caller, scope.as_ref()).await?;
        let moment = Moment::at(self.record.as_ref(), time).await?;
        let Some(scope) = scope else {
            return document(&moment, request).await;
        };
        let watch_end = match request.is_watch() {
            true => Some(
                WatchEnd::at_shutdown(&request.connection)
                    .holding(self.admission.watch(request, caller)?),
            ),
            false => None,
        };
        let unavailable = |bypass| CacheOnly::Past.unavailable(bypass);
        request
            .read
            .as_ref()
            .map_err(|bypass| unavailable(*bypass))?;
        let frozen = moment.read(scope).await?;
        let answer = self
            .caches
            .answer_from(frozen, request, caller, watch_end.as_ref());
        answer.await.map_err(|error| match error {
            ReadError::Bypass(bypass) => unavailable(bypass),
            ReadError::Refused(error) => error,
        })
    }

    /// A caller sees what they may list now. A right to one name won't do, since that name may have
    /// been another's.
    async fn authorize(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
        scope: Option<&Scope>,
    ) -> Result<(), ApiError> {
        let (authorizer, caller) = match (&self.mode, caller) {
            (Mode::Caller(authorizer), Some(caller)) => (authorizer, caller),
            (Mode::Caller(_), None) => {
                return Err(ApiError::forbidden("the request has no caller"));
            }
            (Mode::Shared(_), _) => {
                check_origin(&request.head, &request.connection)?;
                return check_no_impersonation(request);
            }
        };
        authorizer.note_read(caller);
        authorizer.admit(caller).await?;
        let Some(Scope {
            resource,
            namespace,
        }) = scope
        else {
            return match authorizer.may_discover(caller).await? {
                true => Ok(()),
                false => Err(ApiError::forbidden("you may not read discovery")),
            };
        };
        match authorizer
            .may_list(caller, resource, namespace.as_deref())
            .await?
        {
            Some(_) => Ok(()),
            None => Err(ApiError::forbidden(format_args!(
                "reading the past of {} takes the right to list them{}",
                resource.qualified(),
                namespace
                    .as_ref()
                    .map_or(" in the whole cluster".into(), |it| format!(
                        " in the namespace {it}"
                    )),
            ))),
        }
    }
}

async fn document(moment: &Moment, request: &RequestInfo) -> Result<Response, ApiError> {
    let (discovery, accept) = (moment.discovery().await?, request.header(header::ACCEPT));
    let path = request.head.uri.path().trim_end_matches('/');
    let document = discovery.find(path, &String::from_utf8_lossy(accept));
    let document = document.ok_or_else(|| {
        not_recorded("of the past, only objects, discovery and /version can be read")
    })?;
    let content_type = [(header::CONTENT_TYPE, document.content_type.clone())];
    Ok((content_type, document.body.clone()).into_response())
}
