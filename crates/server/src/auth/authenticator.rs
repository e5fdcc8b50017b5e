use super::{Caller, Credentials, certificate::UserFieldsWatch};
use crate::request::ApiError;
use http::HeaderMap;
use informerd_upstream::Upstream;
use std::sync::Arc;

/// Finds the credential that a request presents. Whether a token is valid shows only in the
/// authorizer's review.
pub(crate) struct Authenticator {
    user_fields: UserFieldsWatch,
}

impl Authenticator {
    pub(crate) fn new(upstream: Upstream) -> Self {
        Self {
            user_fields: UserFieldsWatch::new(upstream),
        }
    }

    /// Fails for a certificate while it is not known what upstream would read in it. An authorizer
    /// that revokes by the credential's id would otherwise not be obeyed.
    pub(crate) async fn identify(
        &self,
        credentials: &Arc<Credentials>,
        headers: &HeaderMap,
    ) -> Result<Caller, ApiError> {
        const UNKNOWN: &str =
            "upstream has yet to tell its version, which decides whom a certificate names";
        let mut fields = None;
        if credentials.has_certificate() {
            let known = self.user_fields.get().await;
            fields = Some(known.ok_or_else(|| ApiError::unavailable(UNKNOWN))?);
        }
        Ok(credentials.identify(headers, fields))
    }
}
