use super::{account::Account, digest::Digest, grant_cache::GrantCache};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderValue, header};
use informerd_upstream::RequestIdentity;
use serde::{Deserialize, de::DeserializeOwned};
use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

/// An identity under which a request goes upstream.
pub(crate) struct Identity {
    /// `Authorization` and `Impersonate-*`, and nothing else.
    headers: HeaderMap,
    /// The user of the client certificate, for whom informerd's own credentials stand in.
    subject: Option<String>,
    pub(crate) digest: Digest,
    pub(super) expires: Option<SystemTime>,
    pub(super) grants: GrantCache,
    /// The credential's account, which its other connections share.
    pub(super) account: OnceLock<Arc<Account>>,
    /// What upstream has said about a token's user, which spares later requests the lookup.
    pub(super) user_name: OnceLock<Option<Arc<str>>>,
}

impl Identity {
    fn new(headers: HeaderMap, subject: Option<String>, expires: Option<SystemTime>) -> Self {
        let lines = headers
            .iter()
            .flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
        let certified = subject.as_deref().unwrap_or_default().as_bytes();
        Self {
            digest: Digest::of([certified].into_iter().chain(lines)),
            headers,
            subject,
            expires,
            grants: GrantCache::default(),
            account: OnceLock::new(),
            user_name: OnceLock::new(),
        }
    }

    pub(super) fn anonymous() -> Self {
        Self::new(HeaderMap::new(), None, None)
    }

    /// The `Authorization` value goes upstream as it came, so that only the apiserver decides what it means.
    pub(super) fn authorized_by(value: &[u8]) -> Option<Self> {
        let mut value = HeaderValue::from_bytes(value).ok()?;
        value.set_sensitive(true);
        let expires = expiry(value.as_bytes());
        let headers = [(header::AUTHORIZATION, value)].into_iter().collect();
        Some(Self::new(headers, None, expires))
    }

    /// A token that no cluster accepts. A caller whose credential is bad goes upstream with this,
    /// and gets the apiserver's own 401.
    pub(super) fn rejected() -> Self {
        let value = format!("Bearer informerd-invalid-{:032x}", fastrand::u128(..));
        Self::authorized_by(value.as_bytes()).expect("hexadecimal digits are a valid header")
    }

    pub(super) fn certified(subject: String, headers: HeaderMap, expires: SystemTime) -> Self {
        Self::new(headers, Some(subject), Some(expires))
    }

    /// The same credential, with these `Impersonate-*` headers in place of any that it has.
    pub(super) fn impersonating(&self, mut headers: HeaderMap) -> Self {
        headers.extend(
            self.authorization()
                .map(|it| (header::AUTHORIZATION, it.clone())),
        );
        Self::new(headers, self.subject.clone(), self.expires)
    }

    pub(crate) fn sender(&self) -> RequestIdentity<'_> {
        match self.subject {
            Some(_) => RequestIdentity::Impersonating(&self.headers),
            None => RequestIdentity::Caller(&self.headers),
        }
    }

    pub(super) fn borrows_credentials(&self) -> bool {
        self.subject.is_some()
    }

    pub(super) fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    pub(super) fn authorization(&self) -> Option<&HeaderValue> {
        self.headers.get(header::AUTHORIZATION)
    }

    pub(super) fn is_anonymous(&self) -> bool {
        self.headers.is_empty()
    }

    /// The user that a service account's token names. It means nothing until upstream has accepted the token.
    pub(super) fn service_account(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Claims {
            sub: String,
        }
        // Upstream ignores other schemes, and whatever follows a space, so anyone could write those.
        let token = self.authorization()?.as_bytes().strip_prefix(b"Bearer ")?;
        let is_jwt = token.iter().all(u8::is_ascii_graphic)
            && token.split(|byte| *byte == b'.').count() == 3;
        let Claims { sub } = claims(token).filter(|_| is_jwt)?;
        sub.starts_with("system:serviceaccount:").then_some(sub)
    }

    pub(super) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|it| it <= SystemTime::now())
    }
}

/// The `exp` of a JWT. The signature is not checked, since `exp` can only shorten what upstream has granted.
fn expiry(authorization: &[u8]) -> Option<SystemTime> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    let Claims { exp } = claims(authorization)?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(exp).ok()?)
}

fn claims<T: DeserializeOwned>(jwt: &[u8]) -> Option<T> {
    let payload = jwt.split(|byte| *byte == b'.').nth(1)?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_token_that_upstream_reads_whole_names_a_service_account() {
        const USER: &str = "system:serviceaccount:shop:web";
        let jwt = |sub| {
            format!(
                "e30.{}.c2ln",
                URL_SAFE_NO_PAD.encode(format!(r#"{{"sub":"{sub}"}}"#))
            )
        };
        for (authorization, expected) in [
            (format!("Bearer {}", jwt(USER)), Some(USER)),
            (format!("Bearer {}", jwt("alice")), None),
            (format!("Bearer {}.more", jwt(USER)), None),
            (format!("Bearer opaque {}", jwt(USER)), None),
            (format!("Bearer  {}", jwt(USER)), None),
            (format!("Basic {}", jwt(USER)), None),
        ] {
            let identity = Identity::authorized_by(authorization.as_bytes()).unwrap();
            assert_eq!(
                identity.service_account().as_deref(),
                expected,
                "{authorization}"
            );
        }
    }

    #[test]
    fn only_a_jwt_tells_when_it_expires() {
        let jwt = |claims: &str| format!("Bearer e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
        for (authorization, seconds) in [
            (jwt(r#"{"sub":"a","exp":1700000000}"#), Some(1_700_000_000)),
            (jwt(r#"{"exp":1e300}"#), None),
            (jwt(r#"{"exp":-1}"#), None),
            (jwt("{}"), None),
            ("Bearer abcdef.0123456789abcdef".into(), None),
        ] {
            let expected = seconds.map(|it| SystemTime::UNIX_EPOCH + Duration::from_secs(it));
            assert_eq!(
                expiry(authorization.as_bytes()),
                expected,
                "{authorization}"
            );
        }
    }
}
