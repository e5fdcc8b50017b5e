use informerd_upstream::discovery::ApiResource;
use informerd_wire::did_you_mean;
use itertools::Itertools;
use serde::Deserialize;
use std::{fmt, str::FromStr};

/// A resource type as kubectl takes it (`pods`, `po`, `Pod`, `deployments.apps`,
/// `deployments.v1.apps`), or all types of a group (`*.apps`).
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct ResourceArg(String);

/// A type that a [`ResourceArg`] stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct MatchedType {
    pub(super) api: ApiResource,
    /// The argument gave a version, so the others aren't wanted.
    pub(super) pinned: bool,
    /// The argument was no wildcard.
    pub(super) named: bool,
}

impl ResourceArg {
    pub(super) fn is_wildcard(&self) -> bool {
        self.0.starts_with('*')
    }

    /// The group and the name as they were written, unless it leaves the group to discovery.
    pub fn group_and_name(&self) -> Option<(&str, &str)> {
        let (name, qualifier) = self.0.split_once('.')?;
        let is_version = |word: &str| {
            word.strip_prefix('v')
                .is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
        };
        match qualifier.split_once('.') {
            Some((version, group)) if is_version(version) => Some((group, name)),
            _ => Some((qualifier, name)),
        }
    }

    /// The one type that this names, whether or not it can be watched.
    pub fn find(&self, served: &[ApiResource]) -> Result<ApiResource, String> {
        if self.is_wildcard() {
            return Err(format!("{self} stands for several types; name one"));
        }
        let unserved = || format!("the cluster doesn't serve {self}{}", self.hint(served));
        self.matching(served).pop().cloned().ok_or_else(unserved)
    }

    /// The types that this stands for, each in one version.
    pub(super) fn matching<'a>(&self, served: &'a [ApiResource]) -> Vec<&'a ApiResource> {
        let (name, qualifier) = self.name_and_qualifier();
        let mut qualified = served
            .iter()
            .filter(|api| qualifier.is_none_or(|it| it == api.resource.group) || self.pins(api));
        if self.is_wildcard() {
            let watchable = qualified.filter(|api| api.watchable);
            return watchable.unique_by(|api| &api.resource.plural).collect();
        }
        let by_name =
            |api: &&ApiResource| api.resource.plural == name || api.kind.eq_ignore_ascii_case(name);
        let by_alias = |api: &&ApiResource| api.aliases.iter().any(|it| it == name);
        let found = qualified.clone().find(by_name);
        Vec::from_iter(found.or_else(|| qualified.find(by_alias)))
    }

    fn name_and_qualifier(&self) -> (&str, Option<&str>) {
        match self.0.split_once('.') {
            Some((name, qualifier)) => (name, Some(qualifier)),
            None => (&self.0, None),
        }
    }

    /// Whether this gives the type's version as well as its group.
    fn pins(&self, api: &ApiResource) -> bool {
        let (_, qualifier) = self.name_and_qualifier();
        qualifier.and_then(|it| it.split_once('.'))
            == Some((&api.resource.version, &api.resource.group))
    }

    /// The types to cache. Fails with a message that says what to do.
    pub(super) fn resolve(&self, served: &[ApiResource]) -> Result<Vec<MatchedType>, String> {
        let matched = |api: &ApiResource| MatchedType {
            api: api.clone(),
            pinned: self.pins(api),
            named: !self.is_wildcard(),
        };
        let found = self.matching(served);
        match found[..] {
            [] => Err(format!(
                "the cluster doesn't serve {self}{}",
                self.remedy(served)
            )),
            [api] if !api.watchable => Err(format!(
                "{self} can't be watched, so its reads are forwarded. Take it off the list"
            )),
            _ => Ok(found.into_iter().map(matched).collect()),
        }
    }

    pub(super) fn hint(&self, served: &[ApiResource]) -> String {
        let names = served.iter().filter(|api| api.watchable).flat_map(
            |ApiResource { resource, .. }| {
                [
                    resource.plural.clone(),
                    resource.qualified(),
                    resource.to_string(),
                    format!("*.{}", resource.group),
                ]
            },
        );
        did_you_mean(&self.0, names.collect_vec().iter().map(String::as_str))
    }

    fn remedy(&self, served: &[ApiResource]) -> String {
        if self.0 == "all" {
            return ", which is kubectl's name for several types. Use --preset core for the usual ones".into();
        }
        let hint = self.hint(served);
        let hint = if hint.is_empty() { "." } else { &hint };
        format!(
            "{hint} Check `kubectl api-resources`, or install its CRD: it is cached as soon as it appears"
        )
    }
}

impl FromStr for ResourceArg {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let name = text.strip_prefix("*.").unwrap_or(&text);
        let legal = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(legal) {
            return Err(format!(
                "{text:?} is no resource type; write it like pods, deployments.apps or *.apps"
            ));
        }
        Ok(Self(text))
    }
}

impl TryFrom<String> for ResourceArg {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for ResourceArg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use informerd_wire::GroupVersionResource;

    fn resolve(arg: &str) -> Result<String, String> {
        let served = [
            ("", "v1", "pods", "Pod", "po"),
            ("x.io", "v2", "pods", "Pod", "xp"),
            ("x.io", "v2", "jobs", "Job", "pod"),
            ("x.io", "v1", "jobs", "Job", "pod"),
        ];
        let served = served.map(|(group, version, plural, kind, alias)| ApiResource {
            resource: GroupVersionResource::new(group, version, plural),
            kind: kind.into(),
            aliases: vec![alias.into()],
            namespaced: true,
            watchable: true,
        });
        let matched = arg.parse::<ResourceArg>()?.resolve(&served)?;
        Ok(matched
            .iter()
            .map(|matched| &matched.api.resource)
            .join(" "))
    }

    #[test]
    fn resolves_as_kubectl_does() {
        for (arg, expected) in [
            ("po", "pods"),
            ("Pod", "pods"),
            ("pods.v1.", "pods"),
            ("pods.x.io", "pods.v2.x.io"),
            ("JOBS", "jobs.v2.x.io"),
            ("job.v1.x.io", "jobs.v1.x.io"),
            ("*.x.io", "pods.v2.x.io jobs.v2.x.io"),
        ] {
            assert_eq!(resolve(arg).as_deref(), Ok(expected), "{arg}");
        }
    }

    #[test]
    fn a_misspelling_gets_the_nearest_name() {
        assert!(
            resolve("jbos.x.io")
                .unwrap_err()
                .contains(r#"did you mean "jobs.x.io"?"#)
        );
        assert!(resolve("all").unwrap_err().contains("--preset core"));
        assert!(resolve("apps/v1").unwrap_err().contains("no resource type"));
    }
}
