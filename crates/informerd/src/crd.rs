//! `informerd crd`.

use crate::{
    cluster::Cluster,
    terminal::say,
    values::{Period, key_and_value},
};
use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use informerd_cache::crd::{self, Outcome, State};
use informerd_upstream::Upstream;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    slice,
};

#[derive(Args)]
pub(crate) struct Crd {
    #[command(flatten)]
    cluster: Cluster,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Say where a CRD stands, and exit with 0 only if it is established
    Check {
        /// PLURAL.GROUP
        name: String,
    },
    /// Wait until a CRD is established
    Wait {
        /// PLURAL.GROUP
        name: String,
        /// When to give up
        #[arg(long, value_name = "DURATION", default_value = "60s")]
        timeout: Period,
    },
    /// Create or upgrade CRDs, and wait until they are established. None is ever deleted
    Ensure(Ensure),
}

#[derive(Args)]
#[command(group(ArgGroup::new("definition").required(true)))]
struct Ensure {
    /// A definition that is built in
    #[arg(group = "definition")]
    built_in: Option<BuiltIn>,
    /// YAML or JSON that holds one or more CRDs
    #[arg(short, long, group = "definition", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Add an annotation to each
    #[arg(long = "annotation", value_name = "KEY=VALUE", value_parser = key_and_value)]
    annotations: Vec<(String, String)>,
    /// When to give up on each
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    timeout: Period,
}

#[derive(Clone, Copy, ValueEnum)]
enum BuiltIn {
    /// The Spark scheduler's, in v1beta1
    Resourcereservations,
}

impl Crd {
    pub(crate) fn run(self) -> Result<ExitCode> {
        self.cluster
            .run(async |upstream| self.action.run(&upstream).await)
    }
}

impl Action {
    async fn run(self, upstream: &Upstream) -> Result<ExitCode> {
        let client = upstream.client();
        match self {
            Self::Check { name } => {
                let state = crd::check(&client, &name).await.map_err(about(&name))?;
                say(format_args!("{name} is {state}"));
                return Ok(u8::from(state != State::Established).into());
            }
            Self::Wait { name, timeout } => {
                crd::wait(&client, &name, timeout.0)
                    .await
                    .map_err(about(&name))?;
                say(format_args!("{name} is established"));
            }
            Self::Ensure(ensure) => {
                for definition in ensure.definitions()? {
                    let name = definition.metadata.name.clone().unwrap_or_default();
                    let outcome = crd::ensure(&client, &definition, ensure.timeout.0).await;
                    let done = match outcome.map_err(about(&name))? {
                        Outcome::Created => "created",
                        Outcome::Unchanged => "unchanged",
                        _ => "upgraded",
                    };
                    say(format_args!("{name} {done}"));
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Ensure {
    fn definitions(&self) -> Result<Vec<CustomResourceDefinition>> {
        let mut definitions = match &self.file {
            Some(file) => read(file).with_context(|| format!("can't use {}", file.display()))?,
            None => vec![crd::resource_reservations()],
        };
        for definition in &mut definitions {
            definition
                .metadata
                .annotations
                .get_or_insert_default()
                .extend(self.annotations.clone());
        }
        Ok(definitions)
    }
}

fn read(file: &Path) -> Result<Vec<CustomResourceDefinition>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(file)?)?;
    // `kubectl get` puts several in a list.
    let objects = documents.iter().flat_map(|it| {
        it["items"]
            .as_array()
            .map_or(slice::from_ref(it), Vec::as_slice)
    });
    let definitions = objects
        .map(CustomResourceDefinition::deserialize)
        .collect::<Result<Vec<_>, _>>()?;
    ensure!(
        !definitions.is_empty(),
        "it holds no CustomResourceDefinition"
    );
    ensure!(
        definitions.iter().all(|it| it.metadata.name.is_some()),
        "a definition has no metadata.name"
    );
    Ok(definitions)
}

/// Leaves out the error's source, which only repeats its message.
fn about(name: &str) -> impl Fn(crd::Error) -> anyhow::Error {
    move |error| anyhow::anyhow!("{name}: {error}")
}
