use crate::{contexts::ALL, values::Period};
use clap::Args;
use informerd_upstream::{KubeContexts, Source};
use std::path::PathBuf;

/// The variables are read where it is known that no kubeconfig is in use. clap would take them for
/// flags that conflict with `--kubeconfig`.
pub(crate) const SERVER_VARIABLE: &str = "INFORMERD_SERVER";
pub(super) const TOKEN_VARIABLE: &str = "INFORMERD_TOKEN";
pub(super) const AUTHORITY_VARIABLE: &str = "INFORMERD_CERTIFICATE_AUTHORITY";

#[derive(Args, Clone)]
#[command(next_help_heading = "Instance")]
pub(crate) struct Instance {
    /// The instance, as a URL, HOST:PORT or unix:PATH. Without this flag, kubectl's context and namespace are followed if the instance serves them, and the variables and file of serve are heeded [env: INFORMERD_SERVER] [default: http://127.0.0.1:8001]
    #[arg(long, value_name = "URL")]
    pub(super) server: Option<String>,

    /// In place of that, a kubeconfig that leads to it, with its certificate and your credentials
    #[arg(long, value_name = "FILE", conflicts_with_all = ["server", "Tls"])]
    pub(super) kubeconfig: Option<PathBuf>,

    /// The context to ask [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub(super) context: Option<String>,

    /// Ask these contexts at once, or with '*' all of them
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        conflicts_with = "context"
    )]
    pub(super) contexts: Vec<String>,

    /// A bearer token. Other users can see a command line, so prefer the variable or a file [env: INFORMERD_TOKEN]
    #[arg(long, value_name = "TOKEN", conflicts_with_all = ["token_file", "client_certificate"])]
    pub(super) token: Option<String>,

    /// A file that holds a bearer token
    #[arg(long, value_name = "FILE", conflicts_with = "client_certificate")]
    pub(super) token_file: Option<PathBuf>,

    #[command(flatten)]
    pub(super) tls: Tls,

    /// How long a cluster may take to answer [default: 30s; for status 10s, and for verify 1h]
    #[arg(long, value_name = "DURATION")]
    pub(super) request_timeout: Option<Period>,

    #[arg(skip)]
    pub(super) is_about_instance: bool,

    /// It takes the place of the instance that the flags lead to.
    #[arg(skip)]
    pub(super) private: Option<Private>,
}

/// An instance within this process.
#[derive(Clone)]
pub(crate) struct Private {
    pub(crate) url: String,
    /// The certificates to trust, in PEM.
    pub(crate) trusted: String,
    pub(crate) token: String,
}

#[derive(Args, Clone, Default, PartialEq)]
pub(super) struct Tls {
    /// The authority that signed the instance's certificate, in PEM [env: INFORMERD_CERTIFICATE_AUTHORITY]
    #[arg(long, value_name = "FILE")]
    pub(super) certificate_authority: Option<PathBuf>,

    /// The name in the instance's certificate, if it is not that of --server
    #[arg(long, value_name = "NAME")]
    pub(super) tls_server_name: Option<String>,

    /// Take any certificate from the instance
    #[arg(long, conflicts_with = "certificate_authority")]
    pub(super) insecure_skip_tls_verify: bool,

    /// Your certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "client_key")]
    pub(super) client_certificate: Option<String>,

    /// Its key, in PEM
    #[arg(long, value_name = "FILE", requires = "client_certificate")]
    pub(super) client_key: Option<String>,
}

impl Instance {
    /// For a question about the instance, and not about a cluster's objects. It is asked even if
    /// the instance doesn't serve kubectl's context.
    pub(crate) fn itself(mut self) -> Self {
        self.is_about_instance = true;
        self
    }

    /// The same instance, about one context or [`ALL`], or else about that of the flags.
    pub(crate) fn about(&self, context: Option<&str>) -> Self {
        let mut flags = self.clone();
        match context {
            Some(ALL) => (flags.context, flags.contexts) = (None, vec![ALL.into()]),
            Some(name) => flags.context = Some(name.into()),
            None => {}
        }
        flags
    }

    pub(crate) fn at(mut self, private: Private) -> Self {
        self.private = Some(private);
        self
    }

    /// Whether the user has said which instance to ask.
    pub(crate) fn is_named(&self) -> bool {
        self.server.is_some() || self.kubeconfig.is_some() || variable(SERVER_VARIABLE).is_some()
    }

    /// The current context of the kubeconfig, if that can be read.
    pub(crate) fn kubectls_context(&self) -> Option<String> {
        let source = Source {
            kubeconfig: self.kubeconfig.clone(),
            context: None,
        };
        KubeContexts::read(&source).ok()?.current
    }

    /// Whether answers are to say which cluster they are from.
    pub(crate) fn names_clusters(&self) -> bool {
        !self.contexts.is_empty()
    }
}

impl Tls {
    /// The file of the flag, or else of the variable.
    pub(super) fn authority(&self) -> Option<PathBuf> {
        let default = variable(AUTHORITY_VARIABLE).filter(|_| !self.insecure_skip_tls_verify);
        self.certificate_authority
            .clone()
            .or(default.map(PathBuf::from))
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
