//! Which instance a command asks, and which of its clusters.

use super::{
    client::Client,
    connection::Connection,
    flags::{Instance, SERVER_VARIABLE, Tls, variable},
    own::OwnInstance,
};
use crate::{contexts, terminal::remark};
use anyhow::{Context, Result, anyhow, ensure};
use http::{Method, Uri};
use informerd_server::{CONTEXTS_PATH, ContextInfo, Contexts, cluster_prefix};
use informerd_upstream::{ConfigError, KubeContext, KubeContexts, Source};
use informerd_wire::did_you_mean;
use itertools::Itertools;
use std::time::Duration;

const DEFAULT_NAMESPACE: &str = "default";

/// A cluster to ask.
pub(super) struct Target {
    /// The name of the context, under `--contexts`.
    pub(super) cluster: Option<String>,
    pub(super) context: Option<String>,
    pub(super) namespace: String,
    route: Route,
}

/// kubectl's current context, in which it talks to a cluster directly.
#[derive(Clone, Copy)]
enum Choice<'a> {
    Context(&'a KubeContext),
    /// The kubeconfig has no such context.
    Name(&'a str),
}

enum Route {
    /// Each context has its own credentials, and one failed login must not stop the others.
    Kubeconfig(Source),
    Server {
        connection: Connection,
        prefix: String,
    },
}

impl Target {
    pub(super) async fn connect(self, flags: &Instance, timeout: Duration) -> Result<Client> {
        let (connection, prefix) = match self.route {
            Route::Kubeconfig(source) => (
                Connection::by_kubeconfig(&source, flags).await?,
                String::new(),
            ),
            Route::Server { connection, prefix } => (connection, prefix),
        };
        Ok(Client {
            connection,
            prefix,
            cluster: self.cluster,
            context: self.context,
            namespace: self.namespace,
            timeout,
        })
    }
}

pub(super) async fn choose(flags: &Instance, timeout: Duration) -> Result<Vec<Target>> {
    let source = Source {
        kubeconfig: flags.kubeconfig.clone(),
        context: None,
    };
    if flags.kubeconfig.is_some() {
        return in_kubeconfig(flags, &KubeContexts::read(&source)?, |_| true);
    }
    if let Some(server) = &flags.server {
        let connection = Connection::to_server(server, flags).await?;
        return at_server(flags, connection, None, timeout).await;
    }
    // A kubeconfig that nobody has named is only a hint, so it need not be readable.
    let kubectl = KubeContexts::read(&source).ok();
    let current = kubectl.as_ref().and_then(|kubectl| {
        let mut names = flags.context.iter().chain(&kubectl.current);
        names.find_map(|name| kubectl.get(name).ok())
    });
    let chosen = kubectl.as_ref().and_then(|it| it.current.as_deref());
    let choice = current.map(Choice::Context).or(chosen.map(Choice::Name));
    if let Some(private) = &flags.private {
        let connection = Connection::to_private(private).await?;
        return at_server(flags, connection, choice, timeout).await;
    }
    let (server, own) = match variable(SERVER_VARIABLE) {
        Some(named) => (named, None),
        None => OwnInstance::find().map(|own| (own.server.clone(), Some(own)))?,
    };
    let is_instance = |it: &KubeContext| leads_to_instance(&it.server, &server, own.is_none());
    match &kubectl {
        Some(kubectl) if current.is_some_and(is_instance) && flags.tls == Tls::default() => {
            in_kubeconfig(flags, kubectl, is_instance)
        }
        _ => {
            let connection = match &own {
                Some(own) => Connection::to_own(own, flags).await?,
                None => Connection::to_server(&server, flags).await?,
            };
            at_server(flags, connection, choice, timeout).await
        }
    }
}

/// Judges by the address alone, since asking a real cluster could hang, or start a login. No
/// apiserver speaks plain HTTP.
fn leads_to_instance(server: &str, instance: &str, is_named: bool) -> bool {
    let authority = |url: &str| url.parse::<Uri>().ok()?.into_parts().authority;
    let instance = authority(instance);
    (instance.is_some() && authority(server) == instance)
        || (!is_named && server.starts_with("http://"))
}

/// `'*'` stands for the contexts that pass `is_instance`.
fn in_kubeconfig(
    flags: &Instance,
    contexts: &KubeContexts,
    is_instance: impl Fn(&KubeContext) -> bool,
) -> Result<Vec<Target>> {
    let known = contexts.all.iter().map(|it| &*it.name).collect_vec();
    let all = contexts.all.iter().filter(|it| is_instance(it));
    let all = all.map(|it| &*it.name).collect_vec();
    let current = flags.context.as_ref().or(contexts.current.as_ref());
    let names = match flags.names_clusters() {
        true => expand(&flags.contexts, &known, &all)?,
        false => vec![current.ok_or(ConfigError::NoContext)?.clone()],
    };
    let target = |name: &str| {
        Ok(Target {
            cluster: flags.names_clusters().then(|| name.to_owned()),
            context: Some(name.to_owned()),
            namespace: contexts.get(name)?.namespace.clone(),
            route: Route::Kubeconfig(Source {
                kubeconfig: flags.kubeconfig.clone(),
                context: Some(name.to_owned()),
            }),
        })
    };
    names.iter().map(|name| target(name)).collect()
}

async fn at_server(
    flags: &Instance,
    connection: Connection,
    kubectl: Option<Choice<'_>>,
    timeout: Duration,
) -> Result<Vec<Target>> {
    let target = |context: Option<&str>, prefix, namespace: &str| Target {
        cluster: context
            .filter(|_| flags.names_clusters())
            .map(str::to_owned),
        context: context.filter(|it| !it.is_empty()).map(str::to_owned),
        namespace: namespace.to_owned(),
        route: Route::Server {
            connection: connection.clone(),
            prefix,
        },
    };
    let root = || target(None, String::new(), DEFAULT_NAMESPACE);
    let client = root().connect(flags, timeout).await?;
    let is_named = flags.context.is_some() || flags.names_clusters();
    let served = match client.try_page(Method::GET, CONTEXTS_PATH).await {
        Ok(Contexts { contexts }) => contexts,
        // A caller may lack the right to this page, and still read the root's cluster.
        Err(error) if !is_named && matches!(error.code(), Some(403 | 404)) => {
            return Ok(vec![root()]);
        }
        Err(error) => return Err(client.explain(error)),
    };
    let known = served.iter().map(|it| &*it.name).collect_vec();
    let chosen = match &flags.context {
        Some(name) => vec![find(&served, name)?],
        None if flags.names_clusters() => {
            let names = expand(&flags.contexts, &known, &known)?;
            names.iter().map(|name| find(&served, name)).try_collect()?
        }
        None => {
            // A user who names an instance that has one cluster has chosen that cluster.
            let is_only = served.len() == 1 && variable(SERVER_VARIABLE).is_some();
            vec![follow(
                &served,
                kubectl,
                is_only || flags.is_about_instance,
            )?]
        }
    };
    let targets = chosen.into_iter().map(|context| {
        let prefix = match context.current {
            true => String::new(),
            false => cluster_prefix(&context.name, known.iter().copied()),
        };
        let namespace = match kubectl {
            Some(choice @ Choice::Context(own)) if choice.is(context) => &own.namespace,
            _ => &context.namespace,
        };
        target(Some(&context.name), prefix, namespace)
    });
    Ok(targets.collect())
}

/// kubectl's context. If the instance doesn't serve that, its own context is asked only if that has
/// the same server, or if `any_will_do`.
fn follow<'a>(
    served: &'a [ContextInfo],
    kubectl: Option<Choice<'_>>,
    any_will_do: bool,
) -> Result<&'a ContextInfo> {
    let root = served.iter().find(|it| it.current);
    let root = root.context("the instance has no current context; name one with --context");
    let Some(kubectl) = kubectl else {
        return root;
    };
    if let Some(same) = served.iter().find(|it| kubectl.is(it)) {
        return Ok(same);
    }
    let (root, name) = (root?, kubectl.name());
    let unserved = format!("the instance doesn't serve kubectl's context {name:?}");
    ensure!(
        any_will_do || kubectl.has_server_of(root),
        "{unserved}; to ask about {} instead, pass --context {:?}",
        root.server,
        root.name
    );
    remark(format_args!(
        "warning: {unserved}, so this is about {:?} at {}",
        root.name, root.server
    ));
    Ok(root)
}

impl<'a> Choice<'a> {
    fn name(self) -> &'a str {
        match self {
            Self::Context(context) => &context.name,
            Self::Name(name) => name,
        }
    }

    fn has_server_of(self, served: &ContextInfo) -> bool {
        let server = served.server.trim_end_matches('/');
        matches!(self, Self::Context(it) if it.server.trim_end_matches('/') == server)
    }

    /// kind and kubeadm give the same names to different clusters.
    fn is(self, served: &ContextInfo) -> bool {
        self.name() == served.name && (matches!(self, Self::Name(_)) || self.has_server_of(served))
    }
}

fn find<'a>(served: &'a [ContextInfo], name: &str) -> Result<&'a ContextInfo> {
    served.iter().find(|it| it.name == name).ok_or_else(|| {
        let hint = did_you_mean(name, served.iter().map(|it| &*it.name));
        anyhow!("the instance's --contexts has no context {name:?}{hint}")
    })
}

fn expand(values: &[String], known: &[&str], all: &[&str]) -> Result<Vec<String>> {
    let names = contexts::expand(values, known, all);
    ensure!(!names.is_empty(), "there is no context to ask");
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_cluster_stands_in_for_kubectls() {
        let served = [("dev", true), ("prod", false)].map(|(name, current)| ContextInfo {
            name: name.into(),
            server: format!("https://{name}/"),
            namespace: DEFAULT_NAMESPACE.into(),
            current,
            started: true,
        });
        let followed = |choice| follow(&served, choice, false).ok().map(|it| &*it.name);
        let contexts = [
            ("prod", "https://prod", Some("prod")),
            ("dev-admin", "https://dev", Some("dev")),
            ("prod", "https://other", None),
            ("staging", "https://staging", None),
        ];
        let contexts = contexts.map(|(name, server, expected)| {
            let context = KubeContext {
                name: name.into(),
                server: server.into(),
                user: None,
                namespace: DEFAULT_NAMESPACE.into(),
            };
            (context, expected)
        });
        for (context, expected) in &contexts {
            assert_eq!(followed(Some(Choice::Context(context))), *expected);
        }
        assert_eq!(followed(Some(Choice::Name("deleted"))), None);
        assert_eq!(followed(None), Some("dev"));
    }

    #[test]
    fn only_a_kubeconfig_with_an_instances_address_is_followed() {
        for (server, named, expected) in [
            ("http://127.0.0.1:9000/clusters/a", None, true),
            ("https://127.0.0.1:8001", None, true),
            ("https://127.0.0.1:6443", None, false),
            ("https://a.test:1/clusters/a", Some("a.test:1"), true),
            (
                "http://127.0.0.1:9000",
                Some("http://127.0.0.1:9001"),
                false,
            ),
            ("", Some("unix:/run/informerd"), false),
        ] {
            let instance = named.unwrap_or("http://127.0.0.1:8001");
            let leads = leads_to_instance(server, instance, named.is_some());
            assert_eq!(leads, expected, "{server}");
        }
    }
}
