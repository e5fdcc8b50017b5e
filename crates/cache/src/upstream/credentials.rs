use super::{Body, Error, Sender, connect::Connector};
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{Request, Response, Uri};
use kube::{
    Config,
    client::{AuthError, ConfigExt},
    config::{InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use std::{env, future, path::PathBuf};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

/// Where to look for the cluster: in this file, else `KUBECONFIG`, `~/.kube/config`, or the pod.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// No message quotes the kubeconfig, which holds secrets.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("can't use the kubeconfig {file}: {cause}")]
    Kubeconfig { file: String, cause: String },
    #[error("the kubeconfig has no context {name:?}{hint}")]
    UnknownContext { name: String, hint: String },
    #[error("the kubeconfig has no current context; name one with --context")]
    NoContext,
    #[error("found no cluster: pass --kubeconfig, set KUBECONFIG, or run in a pod ({0})")]
    NoCluster(InClusterError),
    #[error("can't use the cluster's credentials: {0}")]
    Credentials(String),
}

/// A [`Source`] with its context fixed, so that a reload can't wander to another cluster.
pub(super) enum Origin {
    Kubeconfig {
        path: Option<PathBuf>,
        context: String,
    },
    Pod,
    Given(Box<Config>),
}

pub(super) struct Credentials {
    pub(super) url: Uri,
    pub(super) namespace: String,
    pub(super) own: Route,
    /// Without a token or a certificate, and with no TLS session that had one.
    pub(super) bare: Route,
}

/// A way to the cluster.
pub(super) struct Route {
    pub(super) connector: Connector,
    signer: BoxCloneSyncService<Request<Body>, Request<Body>, BoxError>,
}

impl Origin {
    pub(super) fn find(source: &Source) -> Result<Self, ConfigError> {
        let configured = source.kubeconfig.is_some()
            || source.context.is_some()
            || env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
            || env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        if !configured {
            return Ok(Self::Pod);
        }
        let path = source.kubeconfig.clone();
        let kubeconfig = read(path.as_ref())?;
        let context = source.context.clone().or(kubeconfig.current_context);
        let context = context
            .filter(|it| !it.is_empty())
            .ok_or(ConfigError::NoContext)?;
        let known = kubeconfig.contexts.iter().map(|it| it.name.as_str());
        if known.clone().all(|name| name != context) {
            let hint = informerd_wire::did_you_mean(&context, known);
            return Err(ConfigError::UnknownContext {
                name: context,
                hint,
            });
        }
        Ok(Self::Kubeconfig { path, context })
    }

    pub(super) async fn credentials(&self) -> Result<Credentials, ConfigError> {
        let config = match self {
            Self::Given(config) => Config::clone(config),
            Self::Pod => Config::incluster().map_err(ConfigError::NoCluster)?,
            Self::Kubeconfig { path, context } => {
                let kubeconfig = read(path.as_ref())?;
                let has_proxy = names_a_proxy(&kubeconfig, context);
                let options = KubeConfigOptions {
                    context: Some(context.clone()),
                    ..KubeConfigOptions::default()
                };
                let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
                let mut config = config.map_err(|error| unusable(path.as_ref(), &error))?;
                // The connector reads the environment's proxy itself, with NO_PROXY.
                config.proxy_url.take_if(|_| !has_proxy);
                config
            }
        };
        // An exec plugin runs here, and may wait for a person.
        let built = tokio::task::spawn_blocking(move || Credentials::new(config)).await;
        let built = built.map_err(BoxError::from).flatten();
        built.map_err(|error| ConfigError::Credentials(describe(&*error)))
    }
}

impl Credentials {
    fn new(config: Config) -> Result<Self, BoxError> {
        let mut bare = config.clone();
        (bare.auth_info, bare.headers) = Default::default();
        Ok(Self {
            own: Route::new(&config)?,
            bare: Route::new(&bare)?,
            url: config.cluster_url,
            namespace: config.default_namespace,
        })
    }

    /// Addresses the request to the cluster, as `sender`.
    pub(super) async fn sign(
        &self,
        request: Request<Body>,
        sender: Sender<'_>,
    ) -> Result<Request<Body>, Error> {
        let (route, identity) = match sender {
            Sender::Informerd => return self.own.sign(request).await,
            Sender::Impersonating(identity) => (&self.own, identity),
            Sender::Caller(identity) => (&self.bare, identity),
        };
        let mut request = route.sign(request).await?;
        let headers = request.headers_mut();
        // The kubeconfig may have informerd impersonate someone, whose groups no caller gets.
        let configured = headers
            .keys()
            .filter(|it| it.as_str().starts_with("impersonate-"));
        for name in configured.cloned().collect::<Vec<_>>() {
            headers.remove(name);
        }
        headers.extend(identity.clone());
        Ok(request)
    }
}

impl Route {
    fn new(config: &Config) -> Result<Self, BoxError> {
        // `kube`'s layers around a service that only hands the finished request back.
        let echo =
            |request: Request<Body>| future::ready(Ok::<_, BoxError>(Response::new(request)));
        let signer = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service_fn(echo);
        Ok(Self {
            connector: Connector::new(config)?,
            signer: BoxCloneSyncService::new(signer.map_response(Response::into_body)),
        })
    }

    fn sign(&self, request: Request<Body>) -> BoxFuture<'static, Result<Request<Body>, Error>> {
        let signed = self.signer.clone().oneshot(request);
        signed
            .map_err(|error| Error::Credentials(describe(&*error)))
            .boxed()
    }
}

fn read(path: Option<&PathBuf>) -> Result<Kubeconfig, ConfigError> {
    let kubeconfig = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    kubeconfig.map_err(|error| unusable(path, &error))
}

fn unusable(path: Option<&PathBuf>, error: &KubeconfigError) -> ConfigError {
    let file = path.map(|path| path.display().to_string());
    ConfigError::Kubeconfig {
        file: file
            .or(env::var("KUBECONFIG").ok())
            .unwrap_or("~/.kube/config".into()),
        // Further lines are an excerpt of the file.
        cause: error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned(),
    }
}

fn names_a_proxy(kubeconfig: &Kubeconfig, context: &str) -> bool {
    let proxy = || {
        let context = kubeconfig.contexts.iter().find(|it| it.name == context)?;
        let name = &context.context.as_ref()?.cluster;
        let cluster = kubeconfig.clusters.iter().find(|it| it.name == *name)?;
        cluster.cluster.as_ref()?.proxy_url.as_ref()
    };
    proxy().is_some_and(|url| !url.is_empty())
}

/// `kube` would print a plugin's output, which may hold a token.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let auth = match error.downcast_ref() {
        Some(kube::Error::Auth(auth)) => Some(auth),
        _ => error.downcast_ref(),
    };
    match auth {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            format!("the exec plugin {cmd} ended with {}", out.status)
        }
        Some(AuthError::AuthExecParse(_)) => "the exec plugin printed no ExecCredential".into(),
        _ => error.to_string(),
    }
}
