use http::{HeaderMap, HeaderName};

/// Why a request goes to upstream. As a request's extension, it says under what that is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A list or a watch that fills a cache.
    Sync,
    /// Learning how a type is served, and checking that this still holds.
    Check,
    /// Showing that a cache is current, or that upstream is alive.
    Proof,
    /// Following which types and namespaces exist.
    Discovery,
    /// Asking who someone is, or what they may do.
    Review,
    /// A client's own request.
    Forward,
}

impl Purpose {
    pub const ALL: [Self; 6] = [
        Self::Sync,
        Self::Check,
        Self::Proof,
        Self::Discovery,
        Self::Review,
        Self::Forward,
    ];

    /// Upstream may be another instance, which can spare the apiserver more if it knows the purpose.
    pub const HEADER: HeaderName = HeaderName::from_static("informerd-purpose");

    pub fn name(self) -> &'static str {
        match self {
            Self::Sync => "sync",
            Self::Check => "check",
            Self::Proof => "proof",
            Self::Discovery => "discovery",
            Self::Review => "review",
            Self::Forward => "forward",
        }
    }

    /// The purpose of a read that another instance has made for itself.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let name = headers.get(Self::HEADER)?;
        Self::ALL.into_iter().find(|it| name == it.name())
    }
}
