//! Which of the kubeconfig's contexts `--contexts` and `--read-only-contexts` stand for.

use anyhow::{Context, Result, ensure};
use informerd_upstream::{ConfigError, KubeContext, KubeContexts, Source};
use itertools::Itertools;

pub(crate) const ALL: &str = "*";

pub(crate) struct Selection {
    /// The contexts that are served under their names, in the order in which they were named.
    pub(crate) named: Vec<KubeContext>,
    /// The context that is served at the root. It need not be one of `named`.
    pub(crate) current: Option<KubeContext>,
    /// The name of the current context, even if the kubeconfig no longer has that context.
    pub(crate) current_name: Option<String>,
    /// All the kubeconfig's contexts, served or not.
    pub(crate) in_kubeconfig: Vec<KubeContext>,
}

impl Selection {
    pub(crate) fn read(source: &Source, names: &[String]) -> Result<Self> {
        let contexts = KubeContexts::read(source)?;
        let named = Vec::from_iter(find(&contexts, names)?.into_iter().cloned());
        ensure!(
            !named.is_empty(),
            "--contexts needs a kubeconfig that has contexts: pass --kubeconfig, or set KUBECONFIG"
        );
        // A kubeconfig's current context may have been deleted, but --context must be right.
        let current = match contexts.current.as_deref().map(|name| contexts.get(name)) {
            Some(Err(error)) if source.context.is_some() => return Err(error.into()),
            current => current.and_then(Result::ok).cloned(),
        };
        Ok(Self {
            named,
            current,
            current_name: contexts.current,
            in_kubeconfig: contexts.all,
        })
    }

    /// Each context that is served, once.
    pub(crate) fn all(&self) -> impl Iterator<Item = &KubeContext> {
        let unnamed = self.current.iter().filter(|it| !self.named.contains(it));
        self.named.iter().chain(unnamed)
    }
}

/// Fails for a name in `--read-only-contexts` that is none of `contexts`, since a typo would protect
/// nothing.
pub(crate) fn check_read_only(contexts: &KubeContexts, names: &[String]) -> Result<()> {
    find(contexts, names).context("can't use --read-only-contexts")?;
    Ok(())
}

fn find<'a>(
    contexts: &'a KubeContexts,
    names: &[String],
) -> Result<Vec<&'a KubeContext>, ConfigError> {
    let known = Vec::from_iter(contexts.all.iter().map(|it| &*it.name));
    let names = expand(names, &known, &known);
    names.iter().map(|name| contexts.get(name)).collect()
}

/// The names that a flag's values stand for, each once. `'*'` stands for `all`.
///
/// A flag's value is split at commas, which a name may have too. So unless each piece is `known`,
/// pieces are joined again where that gives a name.
pub(crate) fn expand(mut values: &[String], known: &[&str], all: &[&str]) -> Vec<String> {
    let is_known = |name: &str| name == ALL || known.contains(&name);
    let has_commas = !values.iter().all(|value| is_known(value));
    let mut names = Vec::new();
    while !values.is_empty() {
        let joined = |count: usize| values[..count].join(",");
        let mut counts = (2..=values.len()).rev().filter(|_| has_commas);
        let count = counts.find(|count| is_known(&joined(*count))).unwrap_or(1);
        match joined(count) {
            name if name == ALL => names.extend(all.iter().map(ToString::to_string)),
            name => names.push(name),
        }
        values = &values[count..];
    }
    names.into_iter().unique().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_have_commas() {
        let known = ["a", "b", "a,b", "a,c,d"];
        for (flag, expected) in [
            ("b,*", &["b", "a", "a,b", "a,c,d"][..]),
            ("a,b", &["a", "b"]),
            ("b,a,c,d,a", &["b", "a,c,d", "a"]),
            ("a,typo", &["a", "typo"]),
        ] {
            let values = Vec::from_iter(flag.split(',').map(String::from));
            assert_eq!(expand(&values, &known, &known), expected, "{flag}");
        }
    }
}
