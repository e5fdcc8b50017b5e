//! Whose the files are.
//!
//! Each file is marked with the directory's random key. The file `owner` ties that key to one user
//! of one cluster, and another user gets a new key, so that none of the earlier files opens.

use super::file::Keys;
use informerd_upstream::{Digest, Identity, Verdict};
use serde::{Deserialize, Serialize};
use std::time::SystemTime;

/// The one block of the file `owner`. Its fields are part of the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    key: Digest,
    fingerprint: Digest,
    plugin: Option<Digest>,
    /// The last opaque token that upstream accepted, and when that expires.
    token: Option<(Digest, Option<SystemTime>)>,
    user: Option<Digest>,
}

/// What the present user may do with the files.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Access {
    pub(super) keys: Keys,
    /// Upstream has accepted the credentials, so whatever they fetch is the owner's.
    pub(super) may_write: bool,
    /// Format 1 is marked with a plugin's settings where its token names nobody. Such a file may be
    /// from an earlier user than the owner.
    pub(super) doubts_format_1: bool,
}

/// How an [`Identity`] relates to the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// The files are this user's, as far as anyone can say.
    Same,
    /// They may be another user's. They stay as they are until upstream says who this is.
    Foreign,
    /// They were another user's, and the directory is now this user's.
    TakenOver,
}

impl Owner {
    /// Returns `None` until upstream has accepted `identity`.
    pub fn of(identity: &Identity) -> Option<Self> {
        Self::after(None, identity).0
    }

    /// The owner after `identity` has come to a directory that had the owner `before`.
    pub(super) fn after(before: Option<&Self>, identity: &Identity) -> (Option<Self>, Ownership) {
        let same = before.filter(|owner| owner.is(identity));
        let is_other = before.is_some() && same.is_none();
        let Some(verdict) = identity.verdict else {
            let ownership = if is_other {
                Ownership::Foreign
            } else {
                Ownership::Same
            };
            return (before.cloned(), ownership);
        };
        let owner = Self {
            key: same.map_or_else(|| std::array::from_fn(|_| fastrand::u8(..)), |it| it.key),
            fingerprint: identity.fingerprint,
            plugin: identity.plugin,
            token: identity.opaque_token.map(|it| (it.digest, it.expires)),
            user: match verdict {
                Verdict::User(user) => Some(user),
                Verdict::Unnamed => same.and_then(|it| it.user),
            },
        };
        let ownership = if is_other {
            Ownership::TakenOver
        } else {
            Ownership::Same
        };
        (Some(owner), ownership)
    }

    /// Goes by the best evidence that there is: upstream's word, the credentials, or the plugin.
    pub fn is(&self, identity: &Identity) -> bool {
        let is_same_plugin = self.plugin.is_some() && self.plugin == identity.plugin;
        if !identity.has_credentials {
            return is_same_plugin;
        }
        if self.fingerprint != identity.fingerprint {
            return false;
        }
        if let (Some(own), Some(Verdict::User(user))) = (self.user, identity.verdict) {
            return own == user;
        }
        match (self.token, identity.opaque_token) {
            (Some((own, _)), Some(token)) if own == token.digest => true,
            // Before the owner's token has expired, another one is likelier to be another user's.
            (Some((_, expires)), Some(_)) => {
                is_same_plugin && expires.is_some_and(|it| it <= SystemTime::now())
            }
            (own, token) => own.is_none() && token.is_none(),
        }
    }
}

impl Access {
    pub(super) fn new(owner: Option<&Owner>, identity: &Identity, ownership: Ownership) -> Self {
        if ownership == Ownership::Foreign {
            return Self::default();
        }
        let names_nobody = identity.opaque_token.is_some() || !identity.has_credentials;
        Self {
            keys: Keys {
                present: owner.map(|it| it.key),
                format_1: Some(identity.fingerprint),
            },
            may_write: identity.verdict.is_some(),
            doubts_format_1: names_nobody && owner.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Ownership::*, *};
    use informerd_upstream::OpaqueToken;
    use std::time::Duration;

    /// A plugin has issued this opaque token, which upstream takes for this user.
    fn issued(token: u8, user: Option<u8>) -> Identity {
        Identity {
            cluster: [0; 32],
            fingerprint: [0; 32],
            plugin: Some([0; 32]),
            has_credentials: true,
            opaque_token: Some(OpaqueToken {
                digest: [token; 32],
                expires: Some(SystemTime::now() + Duration::from_secs(3600)),
            }),
            verdict: user.map(|user| Verdict::User([user; 32])),
        }
    }

    #[test]
    fn the_best_evidence_decides_whose_the_files_are() {
        let current = Owner::after(None, &issued(1, Some(1))).0.unwrap();
        let expired = Owner {
            token: Some(([1; 32], Some(SystemTime::UNIX_EPOCH))),
            ..current.clone()
        };
        let unnamed = |token| Identity {
            verdict: Some(Verdict::Unnamed),
            ..issued(token, None)
        };
        let failed = || Identity {
            has_credentials: false,
            opaque_token: None,
            ..issued(0, None)
        };
        let other_profile = |identity| Identity {
            plugin: Some([9; 32]),
            ..identity
        };
        let other_subject = Identity {
            fingerprint: [9; 32],
            ..issued(1, None)
        };
        for (case, owner, identity, expected) in [
            ("renewed", &current, issued(2, Some(1)), Same),
            ("another user", &expired, issued(2, Some(2)), TakenOver),
            ("old cluster", &expired, unnamed(2), Same),
            ("old cluster, swapped", &current, unnamed(2), TakenOver),
            ("offline", &current, other_profile(issued(1, None)), Same),
            ("offline, renewed", &expired, issued(2, None), Same),
            ("offline, swapped", &current, issued(2, None), Foreign),
            (
                "offline, profile",
                &expired,
                other_profile(issued(2, None)),
                Foreign,
            ),
            ("offline, subject", &current, other_subject, Foreign),
            ("no login", &current, failed(), Same),
            (
                "no login, profile",
                &current,
                other_profile(failed()),
                Foreign,
            ),
        ] {
            let (after, ownership) = Owner::after(Some(owner), &identity);
            let access = Access::new(after.as_ref(), &identity, ownership);
            assert_eq!(ownership, expected, "{case}");
            let opens = access.keys.present == Some(owner.key);
            assert_eq!(opens, expected == Same, "{case}");
        }
    }

    #[test]
    fn format_1_is_doubted_once_upstream_has_named_the_user_of_an_opaque_token() {
        for (user, expected) in [(None, false), (Some(1), true)] {
            let identity = issued(1, user);
            let (owner, ownership) = Owner::after(None, &identity);
            let access = Access::new(owner.as_ref(), &identity, ownership);
            assert_eq!(access.doubts_format_1, expected);
            assert_eq!(access.keys.format_1, Some(identity.fingerprint));
        }
    }
}
