//! Every setting. Flags beat `INFORMERD_*` variables, which beat the file.

mod memory;
mod reload;
#[cfg(test)]
mod schema;
mod sources;
mod variables;

pub(crate) use self::reload::Reloaded;

use self::sources::Sources;
use crate::{
    cluster::Cluster,
    contexts::Selection,
    logging,
    presets::Preset,
    resources::{Entry, TypeIndex},
    values::{Consistency, Gzip, Namespace, Period},
};
use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use clap::{
    ArgAction, ArgMatches, Args, FromArgMatches, ValueEnum, builder::BoolishValueParser,
    parser::ValueSource,
};
use informerd_cacher::ResourceArg;
use informerd_server::Address;
use informerd_upstream::Source;
use informerd_wire::{did_you_mean, path::is_dns_subdomain};
use serde::Deserialize;
use std::{
    fs,
    net::Ipv4Addr,
    num::{NonZeroU16, NonZeroU32},
    path::PathBuf,
};

#[allow(
    rustdoc::broken_intra_doc_links,
    reason = "these comments are the text of --help"
)]
#[derive(Args, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Config {
    /// A YAML file of these settings, with keys in camelCase. It is read again when it changes, and on SIGHUP
    #[arg(long, env = "INFORMERD_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,

    #[arg(skip)]
    #[serde(skip)]
    sources: Sources,

    /// The cluster [default: KUBECONFIG, else ~/.kube/config, else the pod's own]
    #[arg(long, env = "INFORMERD_KUBECONFIG", value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, env = "INFORMERD_CONTEXT", value_name = "NAME")]
    pub(crate) context: Option<String>,

    /// Also serve these contexts, or '*' for all, each under /clusters/NAME/ from its first use
    #[arg(
        long,
        env = "INFORMERD_CONTEXTS",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub(crate) contexts: Vec<String>,

    /// Keep a type warm, spelled as for kubectl (pods, po, deployments.apps), or *.GROUP
    #[arg(help_heading = CACHING, long = "resource", env = "INFORMERD_RESOURCE", value_name = "TYPE", value_delimiter = ',')]
    pub(crate) resources: Vec<Entry>,

    /// Keep a family of types warm, in whichever of them the cluster serves
    #[arg(help_heading = CACHING, long = "preset", env = "INFORMERD_PRESET", value_name = "NAME", value_delimiter = ',')]
    pub(crate) presets: Vec<Preset>,

    /// An index for fieldSelector=index.NAME=VALUE, such as pods:image=spec.containers[*].image
    #[arg(help_heading = CACHING, long = "index", env = "INFORMERD_INDEX", value_name = "TYPE:NAME=PATH")]
    pub(crate) indexes: Vec<TypeIndex>,

    /// Also cache any type that is read, until it is idle [default: in shared mode, when no type or preset is named]
    #[arg(help_heading = CACHING, long, env = "INFORMERD_ON_DEMAND", value_name = "BOOL", value_parser = BoolishValueParser::new(), hide_possible_values = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) on_demand: Option<bool>,

    /// How long an on-demand cache, or a context, outlives its last use
    #[arg(help_heading = CACHING, long, env = "INFORMERD_IDLE_TIMEOUT", value_name = "DURATION", default_value = "10m")]
    pub(crate) idle_timeout: Period,

    /// Keep the caches in this directory, and resume from them at the next start
    #[arg(help_heading = CACHING, long, env = "INFORMERD_CACHE_DIR", value_name = "DIR")]
    pub(crate) cache_dir: Option<PathBuf>,

    /// Keep every change of the cached types in this directory, so that any moment can be read
    #[arg(help_heading = CACHING, long, env = "INFORMERD_RECORD", value_name = "DIR")]
    pub(crate) record: Option<PathBuf>,

    /// How long the record keeps a change
    #[arg(help_heading = CACHING, long, env = "INFORMERD_RECORD_FOR", value_name = "DURATION", default_value = "7d")]
    pub(crate) record_for: Period,

    /// The most disk space for the record of all contexts. Its oldest part gives way
    #[arg(help_heading = CACHING, long, env = "INFORMERD_RECORD_SIZE", value_name = "SIZE", default_value = "1GiB")]
    #[cfg_attr(test, schemars(with = "schema::Size"))]
    pub(crate) record_size: ByteSize,

    /// Cache only these namespaces, and forward wider reads
    #[arg(help_heading = CACHING, short, long = "namespace", env = "INFORMERD_NAMESPACE", value_name = "NAME", value_delimiter = ',')]
    pub(crate) namespaces: Vec<Namespace>,

    /// Hold a built-in type in protobuf while clients read it so
    #[arg(help_heading = CACHING, long, env = "INFORMERD_PROTOBUF", value_name = "BOOL", value_parser = BoolishValueParser::new(), hide_possible_values = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true")]
    pub(crate) protobuf: bool,

    /// Keep objects compressed: a third of the memory, for up to twice the CPU
    #[arg(help_heading = CACHING, long, env = "INFORMERD_COMPACT", value_parser = BoolishValueParser::new())]
    pub(crate) compact: bool,

    /// HOST:PORT, unix:PATH, or :PORT for loopback in shared mode and for every address in caller mode
    #[arg(help_heading = SERVING, long, env = "INFORMERD_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8001")]
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) listen: Address,

    /// Also serve the probes and the metrics here, in plain HTTP and to anyone
    #[arg(help_heading = SERVING, long, env = "INFORMERD_ADMIN_LISTEN", value_name = "ADDRESS")]
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) admin_listen: Option<Address>,

    /// Serve TLS with this certificate chain, in PEM
    #[arg(help_heading = SERVING, long, env = "INFORMERD_TLS_CERT", value_name = "FILE")]
    pub(crate) tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(help_heading = SERVING, long, env = "INFORMERD_TLS_KEY", value_name = "FILE")]
    pub(crate) tls_key: Option<PathBuf>,

    /// Write a kubeconfig that points at this instance
    #[arg(help_heading = SERVING, long, env = "INFORMERD_WRITE_KUBECONFIG", value_name = "FILE")]
    pub(crate) write_kubeconfig: Option<PathBuf>,

    /// Let every user read that kubeconfig, which holds no secret
    #[arg(help_heading = SERVING, long, env = "INFORMERD_WORLD_READABLE_KUBECONFIG", value_parser = BoolishValueParser::new())]
    pub(crate) world_readable_kubeconfig: bool,

    /// Forward every request that the apiserver can answer, and count those that would have been hits
    #[arg(help_heading = SERVING, long, env = "INFORMERD_BYPASS", value_parser = BoolishValueParser::new())]
    pub(crate) bypass: bool,

    /// Who gets large answers compressed
    #[arg(help_heading = SERVING, long, env = "INFORMERD_GZIP", value_name = "WHO", default_value = "remote")]
    pub(crate) gzip: Gzip,

    /// Serve Endpoints and EndpointSlices as OpenYurt's service topology has --node-name see them
    #[arg(help_heading = SERVING, long, env = "INFORMERD_SERVICE_TOPOLOGY", value_parser = BoolishValueParser::new())]
    pub(crate) service_topology: bool,

    /// The Node that --service-topology and --preset node are for
    #[arg(help_heading = SERVING, long, env = "INFORMERD_NODE_NAME", value_name = "NAME")]
    pub(crate) node_name: Option<String>,

    /// Whose rights a request has
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_AUTH", value_name = "MODE", default_value = "shared")]
    pub(crate) auth: Auth,

    /// How long a decision about a caller lasts
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_AUTH_TTL", value_name = "DURATION", default_value = "10s")]
    pub(crate) auth_ttl: Period,

    /// How often a caller's open watch is reviewed again
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_REAUTHORIZE_WATCHES", value_name = "DURATION", default_value = "15m")]
    pub(crate) reauthorize_watches: Period,

    /// Take the client certificates that these authorities sign, in PEM
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_CLIENT_CA", value_name = "FILE")]
    pub(crate) client_ca: Option<PathBuf>,

    /// In shared mode, answer every user of this machine, and not only informerd's own and root
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_ALLOW_LOCAL_USERS", value_parser = BoolishValueParser::new())]
    pub(crate) allow_local_users: bool,

    /// In shared mode, let callers read Secrets
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_ALLOW_SECRETS", value_parser = BoolishValueParser::new())]
    pub(crate) allow_secrets: bool,

    /// In shared mode, let callers do all that informerd may: write, exec, and read Secrets
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_ALLOW_WRITES", value_parser = BoolishValueParser::new())]
    pub(crate) allow_writes: bool,

    /// In shared mode, let callers write only these types, such as leases,events
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_ALLOW_WRITES_TO", value_name = "TYPES", value_delimiter = ',')]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(crate) allow_writes_to: Vec<ResourceArg>,

    /// These contexts, or with '*' all, take no writes, whatever else is allowed
    #[arg(help_heading = ACCESS, long, env = "INFORMERD_READ_ONLY_CONTEXTS", value_name = "NAME", value_delimiter = ',')]
    pub(crate) read_only_contexts: Vec<String>,

    /// How fresh a read without a resourceVersion is
    #[arg(help_heading = FRESHNESS, long, env = "INFORMERD_CONSISTENCY", value_name = "MODE", default_value = "auto")]
    pub(crate) consistency: Consistency,

    /// Stop answering from a cache after this much silence from upstream, or three times as much lag
    #[arg(help_heading = FRESHNESS, long, env = "INFORMERD_MAX_STALENESS", value_name = "DURATION", default_value = "10s")]
    pub(crate) max_staleness: Period,

    /// Keep answering through an outage for this long, with a warning
    #[arg(help_heading = FRESHNESS, long, env = "INFORMERD_SERVE_STALE", value_name = "DURATION")]
    pub(crate) serve_stale: Option<Period>,

    /// Compare each cache with upstream's list this often, and list it again if they differ
    #[arg(help_heading = FRESHNESS, long, env = "INFORMERD_VERIFY", value_name = "DURATION")]
    pub(crate) verify: Option<Period>,

    /// For the caches and their clients together [default: 70% of the cgroup's limit, else half of the machine]
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_MEMORY_LIMIT", value_name = "SIZE")]
    #[cfg_attr(test, schemars(with = "schema::Size"))]
    pub(crate) memory_limit: Option<ByteSize>,

    /// How long changes are kept, as far as --history-size allows
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_HISTORY", value_name = "DURATION", default_value = "6h")]
    pub(crate) history: Period,

    /// How much of them, for each cache [default: 64MB or a tenth of the cache, whichever is more]
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_HISTORY_SIZE", value_name = "SIZE")]
    #[cfg_attr(test, schemars(with = "schema::Size"))]
    pub(crate) history_size: Option<ByteSize>,

    /// How many threads serve connections [default: one for each CPU that informerd may use]
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_THREADS", value_name = "COUNT")]
    pub(crate) threads: Option<NonZeroU16>,

    /// Further connections get 503
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_MAX_CONNECTIONS", value_name = "COUNT", default_value = "16384")]
    pub(crate) max_connections: NonZeroU32,

    /// While a cache is cold or broken, further lists get 429
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_MAX_FORWARDED_LISTS", value_name = "COUNT", default_value = "16")]
    pub(crate) max_forwarded_lists: u16,

    /// A caller's further watches get 429
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_MAX_WATCHES_PER_CALLER", value_name = "COUNT", default_value = "10000")]
    pub(crate) max_watches_per_caller: NonZeroU32,

    /// While a caller has this many requests upstream, watches aside, further ones get 429
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_MAX_FORWARDED_PER_CALLER", value_name = "COUNT", default_value = "1000")]
    pub(crate) max_forwarded_per_caller: NonZeroU32,

    /// Drop a client that reads nothing of a response for this long
    #[arg(help_heading = LIMITS, long, env = "INFORMERD_STALL_TIMEOUT", value_name = "DURATION", default_value = "60s")]
    pub(crate) stall_timeout: Period,

    /// The least severe lines to log
    #[arg(help_heading = LOGS, long, env = "INFORMERD_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub(crate) log_level: logging::Level,

    /// Log each request: who, verb, resource, decision, hit or not
    #[arg(help_heading = LOGS, long, env = "INFORMERD_ACCESS_LOG", value_parser = BoolishValueParser::new())]
    pub(crate) access_log: bool,

    /// Text for people, or a JSON object on each line
    #[arg(help_heading = LOGS, long, env = "INFORMERD_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub(crate) log_format: logging::Format,
}

const CACHING: &str = "Caching";
const SERVING: &str = "Serving";
const ACCESS: &str = "Access";
const FRESHNESS: &str = "Freshness";
const LIMITS: &str = "Limits";
const LOGS: &str = "Logs";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Auth {
    /// Callers act as informerd itself, on this host only
    Shared,
    /// Each caller is who their token or certificate says. Always TLS
    Caller,
}

impl Default for Config {
    fn default() -> Self {
        Self::from_arg_matches(&no_flags()).expect("no flag is required")
    }
}

impl Config {
    pub(crate) fn load(flags: ArgMatches) -> Result<Self> {
        let flags = without_defaults(flags)?;
        let config = match flags.get_one::<PathBuf>("config").cloned() {
            Some(file) => fs::read_to_string(&file)
                .map_err(Into::into)
                .and_then(|text| Self::parse(flags, text))
                .with_context(|| format!("can't use {}", file.display()))?,
            None => Self::parse(flags, String::new())?,
        };
        config.validate()?;
        Ok(config)
    }

    /// The settings of a `serve` that has no flags. A file that can't be used is left out, since an
    /// instance runs on after such an edit, and its status is what tells of it.
    pub(crate) fn of_environment() -> Result<Self> {
        let flags = Self::augment_args(clap::Command::new("informerd serve"));
        let flags = flags.try_get_matches_from([""]).map_err(|error| {
            let message = error.to_string();
            let first = message.lines().next().unwrap_or_default();
            anyhow!(
                "an INFORMERD_* variable is wrong: {}",
                first.trim_start_matches("error: ")
            )
        });
        let flags = without_defaults(flags?)?;
        let file = flags.get_one::<PathBuf>("config");
        let text = file.and_then(|file| fs::read_to_string(file).ok());
        Self::parse(flags.clone(), text.unwrap_or_default())
            .or_else(|_| Self::parse(flags, String::new()))
    }

    /// The defaults, whatever the variables and the file say.
    pub(crate) fn of_defaults() -> Result<Self> {
        Self::parse(without_defaults(no_flags())?, String::new())
    }

    fn parse(flags: ArgMatches, text: String) -> Result<Self> {
        let mut config = Self::from_yaml(&text)?;
        config.update_from_arg_matches(&flags)?;
        config.sources = Sources::new(flags, text)?;
        if let Address::Port(port) = config.listen {
            let host = match config.auth {
                Auth::Shared => Ipv4Addr::LOCALHOST,
                Auth::Caller => Ipv4Addr::UNSPECIFIED,
            };
            config.listen = Address::Tcp((host, port).into());
        }
        Ok(config)
    }

    pub(crate) fn cluster(&self) -> Cluster {
        Cluster {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
        }
    }

    pub(crate) fn source_of(&self, context: &str) -> Source {
        Source {
            kubeconfig: self.kubeconfig.clone(),
            context: Some(context.into()),
        }
    }

    pub(crate) fn has_contexts(&self) -> bool {
        !self.contexts.is_empty()
    }

    /// `None` without `--contexts`.
    pub(crate) fn selection(&self) -> Result<Option<Selection>> {
        let read = || Selection::read(&self.cluster().source(), &self.contexts);
        self.has_contexts().then(read).transpose()
    }

    pub(crate) fn topology_node(&self) -> Option<&str> {
        self.node_name.as_deref().filter(|_| self.service_topology)
    }

    fn from_yaml(text: &str) -> Result<Self> {
        serde_saphyr::from_str(text).map_err(|error| match error.without_snippet() {
            serde_saphyr::Error::SerdeUnknownField {
                field,
                expected,
                location,
            } => {
                let hint = did_you_mean(field, expected.iter().copied());
                anyhow!(
                    "line {} has the unknown key {field:?}{hint}",
                    location.line()
                )
            }
            _ => error.into(),
        })
    }

    fn validate(&self) -> Result<()> {
        ensure!(
            self.tls_cert.is_some() == self.tls_key.is_some(),
            "--tls-cert and --tls-key need each other"
        );
        ensure!(
            self.auth != Auth::Shared || self.listen.is_local(),
            "--auth shared lends informerd's rights to anyone who connects, so --listen must be a loopback address or a unix socket, not {}; for other hosts use --auth caller",
            self.listen
        );
        ensure!(
            self.auth == Auth::Caller || self.client_ca.is_none(),
            "--client-ca needs --auth caller"
        );
        ensure!(
            self.allow_writes_to.is_empty() || (self.auth == Auth::Shared && !self.allow_writes),
            "--allow-writes-to would limit nothing beside --allow-writes or --auth caller"
        );
        ensure!(
            self.contexts.is_empty() || self.client_ca.is_none(),
            "--client-ca can't be used with --contexts: a certificate of one cluster would be good in all"
        );
        ensure!(
            self.contexts.is_empty() || !self.service_topology,
            "--service-topology can't be used with --contexts, since a Node is in one cluster"
        );
        ensure!(
            !self.service_topology || self.node_name.is_some(),
            "--service-topology needs --node-name"
        );
        ensure!(
            !self.presets.contains(&Preset::Node) || self.node_name.is_some(),
            "--preset node needs --node-name"
        );
        if let Some(name) = &self.node_name {
            ensure!(
                is_dns_subdomain(name),
                "--node-name {name:?} can't name a Node"
            );
        }
        ensure!(
            self.write_kubeconfig.is_none() || matches!(self.listen, Address::Tcp(_)),
            "--write-kubeconfig needs --listen HOST:PORT, since a kubeconfig can't name a unix socket"
        );
        ensure!(
            self.memory_limit.is_none_or(|it| it >= ByteSize::mb(1)),
            "--memory-limit is less than a megabyte; give it a unit, as in 512MB"
        );
        ensure!(
            self.record_size >= ByteSize::mb(1),
            "--record-size is less than a megabyte; give it a unit, as in 1GiB"
        );
        ensure!(
            self.memory_limit().is_some(),
            "can't tell how much memory this machine has; mount /proc, or pass --memory-limit"
        );
        Ok(())
    }
}

fn no_flags() -> ArgMatches {
    let flags = Config::augment_args(clap::Command::default()).mut_args(|flag| flag.env(None));
    flags.get_matches_from([""])
}

/// clap's defaults must not override the file.
fn without_defaults(mut flags: ArgMatches) -> Result<ArgMatches> {
    let is_default =
        |id: &&clap::Id| flags.value_source(id.as_str()) == Some(ValueSource::DefaultValue);
    for id in flags.ids().filter(is_default).cloned().collect::<Vec<_>>() {
        flags.try_clear_id(id.as_str())?;
    }
    Ok(flags)
}
