//! `--access-log`. A hit never reaches the apiserver's audit log, so this is its only record.

use super::Reply;
use crate::{
    auth::{Authorizer, UserNames},
    request::{Outcome, RequestInfo},
};
use std::sync::Arc;

/// The target of the access log's lines, which are written whatever the log's level.
pub const ACCESS_LOG: &str = "informerd::access";

pub(crate) struct AccessLog {
    /// `None` in shared mode, where callers have no names.
    pub(crate) users: Option<(Arc<Authorizer>, Arc<UserNames>)>,
}

impl AccessLog {
    /// The line leaves out the query, whose selectors and commands may hold anything.
    pub(super) fn record(&self, request: &Arc<RequestInfo>, reply: &Reply) {
        if request.is_probe() {
            return;
        }
        let code = reply.response.status().as_u16();
        let decision = match code {
            401 => "unauthenticated",
            403 => "denied",
            _ if reply.is_allowed => "allowed",
            // Other errors may come before the apiserver has looked at the caller.
            100..=304 | 404 | 409 | 410 | 422 => "allowed",
            _ => "none",
        };
        let cache = reply.outcome.map(Outcome::name);
        let caller = reply.caller.clone();
        let users = self.users.clone();
        let info = request.clone();
        // Finding a token's user must not hold the response up.
        request.connection.tasks.spawn(async move {
            let mut user = None;
            if let (Some((authorizer, names)), Some(caller)) = (&users, &caller) {
                let is_accepted =
                    authorizer.knows(caller) || matches!(decision, "allowed" | "denied");
                user = names.of(caller, is_accepted).await;
            }
            let target = info.path.as_ref();
            tracing::info!(
                target: ACCESS_LOG,
                user = user.as_deref(),
                impersonating = caller.as_ref().and_then(|caller| caller.impersonates()),
                peer = info.connection.address.map(tracing::field::display),
                verb = info.verb(),
                resource = target.map(|path| path.resource.qualified()),
                subresource = target.and_then(|path| path.subresource.as_deref()),
                namespace = target.and_then(|path| path.namespace.as_deref()),
                name = target.and_then(|path| path.name.as_deref()),
                path = target.is_none().then(|| info.head.uri.path()),
                decision,
                code,
                cache,
                "access",
            );
        });
    }
}
