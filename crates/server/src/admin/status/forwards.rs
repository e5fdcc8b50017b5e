use crate::{
    request::{Bypass, Outcome},
    stats::ResourceLabel,
};
use informerd_cacher::Miss;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Forward {
    pub resource: String,
    pub reason: String,
    pub requests: u64,
    /// The reason in words.
    pub explanation: String,
    /// The setting that would turn these requests into hits.
    pub remedy: Option<String>,
}

impl Forward {
    pub(super) fn new(
        resource: &ResourceLabel,
        bypass: Bypass,
        requests: u64,
        has_protobuf: bool,
    ) -> Self {
        Self {
            resource: resource.name().to_owned(),
            reason: Outcome::Forwarded(bypass).name().to_owned(),
            requests,
            explanation: explanation(resource, bypass).to_owned(),
            remedy: remedy(resource, bypass, has_protobuf),
        }
    }

    /// Rewords the row for a type that informerd may not list, which no flag would get cached.
    pub(super) fn beyond_rights(self) -> Self {
        Self {
            explanation: "the read was beyond informerd's rights".into(),
            remedy: None,
            ..self
        }
    }
}

fn explanation(resource: &ResourceLabel, bypass: Bypass) -> &'static str {
    let is_review = || {
        [".authentication.k8s.io", ".authorization.k8s.io"]
            .iter()
            .any(|group| resource.name().ends_with(&format!("reviews{group}")))
    };
    match bypass {
        Bypass::Write if is_review() => "only the apiserver can review a user",
        Bypass::Write => "only the apiserver can write",
        Bypass::NonResource => "no cache holds a path such as /healthz",
        Bypass::Subresource => "no cache holds a subresource such as log",
        Bypass::Malformed => "the apiserver gives the error",
        Bypass::UnknownParameter => "informerd doesn't know a parameter",
        Bypass::LongSelector => "the selectors are too long",
        Bypass::MediaType => "the cache lacks the format",
        Bypass::Discovery => "a discovery or OpenAPI document was not held",
        Bypass::Unauthorized => "the caller may not read it",
        Bypass::Unreviewed => "the caller's rights could not be checked",
        Bypass::Deferred => "checking the caller's rights would have cost more",
        Bypass::Switch => "--bypass was on",
        Bypass::Cache(miss) => match miss {
            Miss::NotCached if resource.is_watchable() => "the type was not cached",
            Miss::NotCached if *resource == ResourceLabel::UnknownType => {
                "the cluster has no such type"
            }
            Miss::NotCached => "the type can't be watched",
            Miss::OutsideScope => "the read was wider than the cache",
            Miss::UnknownField | Miss::UnknownIndex => "informerd doesn't know a selector's field",
            Miss::Syncing => "the cache was not filled yet",
            Miss::Stale => "the cache had no working watch",
            Miss::Memory => "the type didn't fit in memory",
            Miss::PendingWrite => "a write had not reached the cache",
            Miss::FutureVersion => "the version was newer than the cache",
            Miss::PastVersion => "the version was older than the history",
            Miss::Unproven => {
                "the cache had no recent enough proof, and the read was not worth one"
            }
        },
    }
}

fn remedy(resource: &ResourceLabel, bypass: Bypass, has_protobuf: bool) -> Option<String> {
    let remedy = match bypass {
        Bypass::Switch => "no --bypass",
        _ if !resource.is_watchable() => return None,
        Bypass::Cache(Miss::NotCached) => return Some(format!("--resource {}", resource.name())),
        Bypass::Cache(Miss::OutsideScope) => "a wider --namespace, or wider selectors",
        Bypass::Cache(Miss::Memory) => "a higher --memory-limit, or a narrower cache",
        Bypass::Cache(Miss::PastVersion) => "a longer --history",
        Bypass::Cache(Miss::Stale) => "--serve-stale",
        Bypass::MediaType if !has_protobuf => "--protobuf=true, if they ask for that",
        _ => return None,
    };
    Some(remedy.into())
}
