//! Which instance a command asks, and which of its clusters.

use super::{
    client::Client,
    connection::Connection,
    flags::{Instance, SERVER_VARIABLE, Tls, variable},
};
use crate::terminal::remark;
use anyhow::{Context, Result, anyhow, bail};
use http::{Method, Uri};
use informerd_server::{CONTEXTS_PATH, ContextInfo, Contexts, cluster_prefix};
use informerd_upstream::{ConfigError, KubeContext, KubeContexts, Source};
use informerd_wire::did_you_mean;
use itertools::Itertools;
use std::time::Duration;

const DEFAULT_SERVER: &str = "http://127.0.0.1:8001";
const DEFAULT_NAMESPACE: &str = "default";
const ALL: &str = "*";

/// A cluster to ask.
pub(super) struct Target {
    /// The name of the context, under `--contexts`.
    pub(super) cluster: Option<String>,
    namespace: String,
    route: Route,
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
        return at_server(flags, server, None, timeout).await;
    }
    // A kubeconfig that nobody has named is only a hint, so it need not be readable.
    let kubectl = KubeContexts::read(&source).ok();
    let current = kubectl.as_ref().and_then(|kubectl| {
        let mut names = flags.context.iter().chain(&kubectl.current);
        names.find_map(|name| kubectl.get(name).ok())
    });
    let named = variable(SERVER_VARIABLE);
    let is_instance = |context: &KubeContext| leads_to_instance(&context.server, named.as_deref());
    match &kubectl {
        Some(kubectl) if current.is_some_and(is_instance) && flags.tls == Tls::default() => {
            in_kubeconfig(flags, kubectl, is_instance)
        }
        _ => {
            at_server(
                flags,
                named.as_deref().unwrap_or(DEFAULT_SERVER),
                current,
                timeout,
            )
            .await
        }
    }
}

/// Judges by the address alone, since asking a real cluster could hang, or start a login. No
/// apiserver speaks plain HTTP.
fn leads_to_instance(server: &str, named: Option<&str>) -> bool {
    let authority = |url: &str| url.parse::<Uri>().ok()?.into_parts().authority;
    let instance = authority(named.unwrap_or(DEFAULT_SERVER));
    (instance.is_some() && authority(server) == instance)
        || (named.is_none() && server.starts_with("http://"))
}

/// `'*'` stands for the contexts that pass `is_instance`.
fn in_kubeconfig(
    flags: &Instance,
    contexts: &KubeContexts,
    is_instance: impl Fn(&KubeContext) -> bool,
) -> Result<Vec<Target>> {
    let all = contexts.all.iter().filter(|it| is_instance(it));
    let current = flags.context.as_ref().or(contexts.current.as_ref());
    let names = match flags.names_clusters() {
        true => expand(&flags.contexts, all.map(|it| &*it.name))?,
        false => vec![current.ok_or(ConfigError::NoContext)?.as_str()],
    };
    let target = |name: &str| {
        Ok(Target {
            cluster: flags.names_clusters().then(|| name.to_owned()),
            namespace: contexts.get(name)?.namespace.clone(),
            route: Route::Kubeconfig(Source {
                kubeconfig: flags.kubeconfig.clone(),
                context: Some(name.to_owned()),
            }),
        })
    };
    names.into_iter().map(target).collect()
}

/// `kubectl` is the context in which kubectl talks to a cluster directly.
async fn at_server(
    flags: &Instance,
    server: &str,
    kubectl: Option<&KubeContext>,
    timeout: Duration,
) -> Result<Vec<Target>> {
    let connection = Connection::to_server(server, flags).await?;
    let target = |cluster, prefix, namespace: &str| Target {
        cluster,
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
        // The page takes a right, and an older instance lacks it.
        Err(error) if !is_named && matches!(error.code(), Some(403 | 404)) => {
            return Ok(vec![root()]);
        }
        Err(error) => return Err(client.explain(error)),
    };
    let chosen = match &flags.context {
        Some(name) => vec![find(&served, name)?],
        None if flags.names_clusters() => {
            let names = expand(&flags.contexts, served.iter().map(|it| &*it.name))?;
            names
                .into_iter()
                .map(|name| find(&served, name))
                .try_collect()?
        }
        None => vec![follow(&served, kubectl)?],
    };
    let targets = chosen.into_iter().map(|context| {
        let prefix = match context.current {
            true => String::new(),
            false => cluster_prefix(&context.name),
        };
        let chosen = kubectl
            .filter(|it| is_same(context, it))
            .map(|it| &it.namespace);
        let cluster = flags.names_clusters().then(|| context.name.clone());
        target(cluster, prefix, chosen.unwrap_or(&context.namespace))
    });
    Ok(targets.collect())
}

/// kubectl's context if the instance serves it, and else the instance's own.
fn follow<'a>(served: &'a [ContextInfo], kubectl: Option<&KubeContext>) -> Result<&'a ContextInfo> {
    if let Some(same) = served
        .iter()
        .find(|it| kubectl.is_some_and(|kubectl| is_same(it, kubectl)))
    {
        return Ok(same);
    }
    let root = served.iter().find(|it| it.current);
    let root = root.context("the instance has no current context; name one with --context")?;
    if let Some(kubectl) = kubectl {
        remark(format_args!(
            "warning: the instance doesn't serve kubectl's context {:?}, so this is about {:?} at {}",
            kubectl.name, root.name, root.server
        ));
    }
    Ok(root)
}

/// kind and kubeadm give the same names to different clusters.
fn is_same(served: &ContextInfo, context: &KubeContext) -> bool {
    served.name == context.name
        && served.server.trim_end_matches('/') == context.server.trim_end_matches('/')
}

fn find<'a>(served: &'a [ContextInfo], name: &str) -> Result<&'a ContextInfo> {
    served.iter().find(|it| it.name == name).ok_or_else(|| {
        let hint = did_you_mean(name, served.iter().map(|it| &*it.name));
        anyhow!("the instance's --contexts has no context {name:?}{hint}")
    })
}

/// Each name once, so that nothing is counted twice.
fn expand<'a>(names: &'a [String], all: impl Iterator<Item = &'a str>) -> Result<Vec<&'a str>> {
    let named = names.iter().map(String::as_str).filter(|name| *name != ALL);
    let has_all = names.iter().any(|name| name == ALL);
    let names = named.chain(all.filter(|_| has_all)).unique().collect_vec();
    if names.is_empty() {
        bail!("there is no context to ask");
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(leads_to_instance(server, named), expected, "{server}");
        }
    }
}
