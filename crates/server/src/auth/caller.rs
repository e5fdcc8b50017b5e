//! From a connection and a request's headers to a [`Caller`], by the apiserver's rules.

use super::{
    certificate::{self, UserFields},
    identity::Identity,
    impersonation::User,
};
use crate::{
    request::{BEARER_PROTOCOL, elements, subprotocols},
    transport::ClientChain,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{HeaderMap, header};
use informerd_task::Instant;
use parking_lot::Mutex;
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

/// A connection may outlive its certificate, and the authority that signed it.
const VERIFY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Caller {
    /// The identity under which the caller's requests go upstream.
    pub(crate) identity: Arc<Identity>,
    pub(super) impersonation: Option<Arc<Impersonation>>,
    credentials: Arc<Credentials>,
    fields: Option<UserFields>,
}

pub(super) struct Impersonation {
    pub(super) by: Arc<Identity>,
    pub(super) target: Result<User, &'static str>,
}

/// The credentials that one connection has presented to one cluster. They are kept, so that its
/// requests don't each verify a certificate or hash a token again. An [`Identity`] remembers what
/// its cluster has granted, so no other cluster may ever see it.
#[derive(Default)]
pub(crate) struct Credentials {
    chain: Option<ClientChain>,
    verified: Mutex<Option<(Instant, Option<Arc<Identity>>)>>,
    last_token: Mutex<Option<Arc<Identity>>>,
    anonymous: OnceLock<Arc<Identity>>,
}

impl Caller {
    /// Who presented the credential, whoever they act as.
    pub(super) fn own(&self) -> &Arc<Identity> {
        self.impersonation
            .as_ref()
            .map_or(&self.identity, |it| &it.by)
    }

    /// Whether the same request would still be the same caller's. Its certificate may have expired
    /// or lost its authority.
    pub(super) fn is_unchanged(&self, headers: &HeaderMap) -> bool {
        self.credentials
            .identify(headers, self.fields)
            .identity
            .digest
            == self.identity.digest
    }

    pub(crate) fn impersonates(&self) -> Option<&str> {
        Some(&self.impersonation.as_ref()?.target.as_ref().ok()?.name)
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        self.own().is_anonymous()
    }
}

impl Credentials {
    pub(crate) fn new(chain: Option<ClientChain>) -> Self {
        Self {
            chain,
            ..Self::default()
        }
    }

    pub(super) fn has_certificate(&self) -> bool {
        self.chain.is_some()
    }

    /// The caller of a request with these headers. `fields` must be given if the connection has a
    /// certificate.
    pub(super) fn identify(
        self: &Arc<Self>,
        headers: &HeaderMap,
        fields: Option<UserFields>,
    ) -> Caller {
        // A good certificate beats any token, and a bad credential is never anonymous.
        let identity = fields
            .and_then(|it| self.certificate(it))
            .or_else(|| self.token(headers));
        let by = identity.unwrap_or_else(|| match self.chain {
            Some(_) => Identity::rejected().into(),
            None => self
                .anonymous
                .get_or_init(|| Identity::anonymous().into())
                .clone(),
        });
        let Some(target) = User::asked_for(headers) else {
            return Caller {
                identity: by,
                impersonation: None,
                credentials: self.clone(),
                fields,
            };
        };
        let identity = match &target {
            // Headers that go with informerd's credentials are written anew from the checked values.
            Ok(target) if by.borrows_credentials() => by.impersonating(target.headers()).into(),
            Err(_) if by.borrows_credentials() => by.clone(),
            _ => by.impersonating(User::raw_headers(headers)).into(),
        };
        Caller {
            identity,
            impersonation: Some(Arc::new(Impersonation { by, target })),
            credentials: self.clone(),
            fields,
        }
    }

    fn certificate(&self, fields: UserFields) -> Option<Arc<Identity>> {
        let chain = self.chain.as_ref()?;
        let mut verified = self.verified.lock();
        verified.take_if(|(at, _)| at.elapsed() > VERIFY_INTERVAL);
        let verify = || {
            (
                Instant::now(),
                certificate::identity(chain, fields).map(Arc::new),
            )
        };
        let (_, identity) = verified.get_or_insert_with(verify);
        identity.clone().filter(|it| !it.has_expired())
    }

    fn token(&self, headers: &HeaderMap) -> Option<Arc<Identity>> {
        let Some(value) = headers
            .get(header::AUTHORIZATION)
            .filter(|it| !it.is_empty())
        else {
            return subprotocol_token(headers);
        };
        let mut last = self.last_token.lock();
        if last.as_ref().and_then(|it| it.authorization()) != Some(value) {
            let identity = Identity::authorized_by(value.as_bytes());
            *last = identity.map(Arc::new);
        }
        // A header that is no bearer token must not turn a bad certificate into an anonymous caller.
        last.clone()
            .filter(|_| self.chain.is_none() || is_bearer(value.as_bytes()))
    }
}

fn is_bearer(authorization: &[u8]) -> bool {
    let mut words = authorization.split(|byte| *byte == b' ');
    words
        .next()
        .is_some_and(|it| it.eq_ignore_ascii_case(b"bearer"))
        && words.next().is_some_and(|it| !it.is_empty())
}

/// The token in a WebSocket's subprotocols, as `AuthenticateRequest` finds it in the apiserver's
/// `pkg/authentication/request/websocket/protocol.go`.
fn subprotocol_token(headers: &HeaderMap) -> Option<Arc<Identity>> {
    elements(headers, header::UPGRADE).find(|it| it.eq_ignore_ascii_case("websocket"))?;
    let offered = elements(headers, header::SEC_WEBSOCKET_PROTOCOL);
    let mut tokens = offered.filter_map(|it| it.strip_prefix(BEARER_PROTOCOL));
    let token = URL_SAFE_NO_PAD.decode(tokens.next()?).ok();
    // The server must have another subprotocol to agree to, or it would echo the token.
    let sound = tokens.next().is_none() && subprotocols(headers).next().is_some();
    let identity = token
        .filter(|it| sound && it.iter().all(u8::is_ascii_graphic))
        .and_then(|it| Identity::authorized_by(&[b"Bearer ", &*it].concat()));
    Some(identity.unwrap_or_else(Identity::rejected).into())
}
