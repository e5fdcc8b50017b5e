//! Which of the kubeconfig's contexts `--contexts` stands for.

use anyhow::{Result, bail, ensure};
use informerd_server::check_context_name;
use informerd_upstream::{KubeContext, KubeContexts, Source};

pub(crate) struct Selection {
    /// The contexts that are served under their names, in the order in which they were named.
    pub(crate) named: Vec<KubeContext>,
    /// The context that is served at the root. It need not be one of `named`.
    pub(crate) current: Option<KubeContext>,
    /// A message for each context that `*` leaves out.
    pub(crate) warnings: Vec<String>,
}

impl Selection {
    pub(crate) fn read(source: &Source, names: &[String]) -> Result<Self> {
        let contexts = KubeContexts::read(source)?;
        let mut wanted: Vec<&KubeContext> = Vec::new();
        for name in names {
            let matched = match name.as_str() {
                "*" => Vec::from_iter(&contexts.all),
                name => vec![contexts.get(name)?],
            };
            for context in matched {
                if !wanted.contains(&context) {
                    wanted.push(context);
                }
            }
        }
        let (mut named, mut warnings) = (Vec::new(), Vec::new());
        for &context in &wanted {
            let name = &context.name;
            match check_context_name(name, wanted.iter().map(|it| &*it.name)) {
                Ok(()) => named.push(context.clone()),
                Err(cause) => {
                    let message = format!(
                        "can't serve the context {name:?}, since {cause}; see `kubectl config rename-context`"
                    );
                    if names.contains(name) {
                        bail!(message);
                    }
                    warnings.push(message);
                }
            }
        }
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
            warnings,
        })
    }

    /// Each context that is served, once.
    pub(crate) fn all(&self) -> impl Iterator<Item = &KubeContext> {
        let unnamed = self.current.iter().filter(|it| !self.named.contains(it));
        self.named.iter().chain(unnamed)
    }

    /// The context that a client starts in.
    pub(crate) fn first_choice(&self) -> Option<&KubeContext> {
        let current = self.current.as_ref()?;
        let named = self.named.iter().find(|it| *it == current);
        named.or(self.named.first())
    }
}
