//! `Impersonate-*` headers, as `buildImpersonationRequests` reads them in the apiserver's
//! `pkg/endpoints/filters/impersonation.go`.

use super::attributes::ResourceAttributes;
use http::{HeaderMap, HeaderName, HeaderValue};
use informerd_wire::path::{is_dns_label, is_dns_subdomain};
use percent_encoding::percent_decode_str;

const USER: HeaderName = HeaderName::from_static("impersonate-user");
const UID: HeaderName = HeaderName::from_static("impersonate-uid");
const GROUP: HeaderName = HeaderName::from_static("impersonate-group");
const EXTRA: &str = "impersonate-extra-";

/// Impersonation is bounded, because each value costs a review and each key a header.
const MAX_VALUES: usize = 64;
const MAX_KEY: usize = 1024;

#[derive(Debug, PartialEq)]
pub(super) struct User {
    pub(super) name: String,
    pub(super) uid: Option<String>,
    pub(super) groups: Vec<String>,
    pub(super) extra: Vec<(String, String)>,
}

impl User {
    /// Returns `None` for a request that impersonates no one.
    pub(super) fn asked_for(headers: &HeaderMap) -> Option<Result<Self, &'static str>> {
        let asks = |(name, value): (&HeaderName, &HeaderValue)| {
            is_impersonation(name) && (!value.is_empty() || (name != USER && name != UID))
        };
        headers.iter().any(asks).then(|| Self::parse(headers))
    }

    fn parse(headers: &HeaderMap) -> Result<Self, &'static str> {
        let text = |value: &HeaderValue| {
            String::from_utf8(value.as_bytes().to_vec()).map_err(|_| "a value is not UTF-8")
        };
        let first = |name| headers.get(name).filter(|it| !it.is_empty()).map(text);
        let mut extra = Vec::new();
        for (name, value) in headers {
            if let Some(key) = name.as_str().strip_prefix(EXTRA) {
                let key = percent_decode_str(key).decode_utf8();
                let key = key.ok().filter(|it| it.len() <= MAX_KEY);
                extra.push((
                    key.ok_or("a key is too long, or not UTF-8")?.into(),
                    text(value)?,
                ));
            }
        }
        let user = Self {
            name: first(USER).ok_or("there is no Impersonate-User")??,
            uid: first(UID).transpose()?,
            groups: headers
                .get_all(GROUP)
                .iter()
                .map(text)
                .collect::<Result<_, _>>()?,
            extra,
        };
        if user.groups.len() + user.extra.len() > MAX_VALUES {
            return Err("there are more than 64 groups and extra values");
        }
        user.fits_headers()
            .then_some(user)
            .ok_or("a value is empty, or begins or ends with a space")
    }

    /// The request's own `Impersonate-*` headers, for upstream to judge.
    pub(super) fn raw_headers(headers: &HeaderMap) -> HeaderMap {
        let own = headers.iter().filter(|(name, _)| is_impersonation(name));
        own.map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// Whether upstream would read back each value as it is. `admin ` must not become `admin`.
    pub(super) fn fits_headers(&self) -> bool {
        self.lines().all(|(_, value)| {
            !value.is_empty() && value.trim_ascii() == value && header_value(value).is_some()
        })
    }

    /// Panics unless the user [fits](Self::fits_headers) in headers.
    pub(super) fn headers(&self) -> HeaderMap {
        let header = |(name, value)| (name, header_value(value).expect("it fits"));
        self.lines().map(header).collect()
    }

    fn lines(&self) -> impl Iterator<Item = (HeaderName, &str)> {
        let extra = self
            .extra
            .iter()
            .map(|(key, value)| (extra_header(key), &**value));
        [(USER, &*self.name)]
            .into_iter()
            .chain(self.uid.as_deref().map(|uid| (UID, uid)))
            .chain(self.groups.iter().map(|group| (GROUP, &**group)))
            .chain(extra)
    }

    /// The rights that it takes to act as this user, in the order in which upstream checks them.
    pub(super) fn rights_needed(&self) -> Vec<ResourceAttributes<'_>> {
        const AUTHENTICATION: &str = "authentication.k8s.io";
        let right = |group, resource, name| ResourceAttributes {
            verb: "impersonate",
            group,
            version: if group == AUTHENTICATION { "v1" } else { "" },
            resource,
            name,
            ..ResourceAttributes::default()
        };
        let mut rights = vec![match self.service_account() {
            Some((namespace, name)) => ResourceAttributes {
                namespace,
                ..right("", "serviceaccounts", name)
            },
            None => right("", "users", &self.name),
        }];
        rights.extend(self.groups.iter().map(|it| right("", "groups", it)));
        rights.extend(self.extra.iter().map(|(key, value)| ResourceAttributes {
            subresource: key,
            ..right(AUTHENTICATION, "userextras", value)
        }));
        rights.extend(self.uid.iter().map(|it| right(AUTHENTICATION, "uids", it)));
        rights
    }

    fn service_account(&self) -> Option<(&str, &str)> {
        let account = self
            .name
            .strip_prefix("system:serviceaccount:")?
            .split_once(':');
        account.filter(|(namespace, name)| is_dns_label(namespace) && is_dns_subdomain(name))
    }
}

fn is_impersonation(name: &HeaderName) -> bool {
    [USER, UID, GROUP].contains(name) || name.as_str().starts_with(EXTRA)
}

/// Upstream turns a name to lowercase before it decodes it, so capitals are escaped too.
fn extra_header(key: &str) -> HeaderName {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' => char::from(byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    let name: String = [EXTRA.to_owned()]
        .into_iter()
        .chain(key.bytes().map(escape))
        .collect();
    name.try_into().expect("it is escaped, and short")
}

/// A name may be any UTF-8, and `HeaderValue::from_str` takes only ASCII.
fn header_value(text: &str) -> Option<HeaderValue> {
    HeaderValue::from_bytes(text.as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked_for(lines: &[(&'static str, &'static str)]) -> Option<Result<User, &'static str>> {
        let header = |&(name, value): &(&str, &str)| {
            let name = HeaderName::try_from(format!("impersonate-{name}")).unwrap();
            (name, value.try_into().unwrap())
        };
        User::asked_for(&lines.iter().map(header).collect())
    }

    #[test]
    fn what_is_sent_is_what_was_checked() {
        let lines = [
            ("user", "a"),
            ("user", "b"),
            ("group", "g"),
            ("extra-%41%2f%zz", "v"),
        ];
        let user = asked_for(&lines).unwrap().unwrap();
        let rights = user.rights_needed();
        let rights: Vec<_> = rights
            .iter()
            .map(|it| [it.resource, it.subresource, it.name])
            .collect();
        let expected = [
            ["users", "", "a"],
            ["groups", "", "g"],
            ["userextras", "A/%zz", "v"],
        ];
        assert_eq!(rights, expected);
        assert_eq!(User::parse(&user.headers()), Ok(user));
    }

    #[test]
    fn nothing_counts_without_a_user() {
        assert_eq!(asked_for(&[("user", ""), ("other", "x")]), None);
        assert!(asked_for(&[("user", ""), ("group", "g")]).unwrap().is_err());
    }
}
