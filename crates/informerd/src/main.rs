//! A caching read proxy for the Kubernetes API.

mod cluster;
mod config;
mod crd;
mod kubeconfig;
mod logging;
mod presets;
mod resources;
mod serve;
mod signals;
mod trigger;
mod values;

use self::{config::Config, crd::Crd, trigger::Trigger};
use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use std::process::ExitCode;

/// A caching read proxy for the Kubernetes API
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Keep caches warm, and answer GET, LIST and WATCH from them
    #[command(after_help = EXAMPLES)]
    Serve(Box<Config>),
    /// Manage a CRD that a cache depends on
    Crd(Crd),
    /// Run OpenYurt's controller that makes clients notice a change of service topology
    TopologyTrigger(Trigger),
}

const EXAMPLES: &str = "\
Examples:
  informerd serve --resource pods,deployments
  informerd serve --write-kubeconfig ~/.kube/informerd --allow-writes
  informerd serve --preset spark --index 'pods:image=spec.containers[*].image'";

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let matches = Command::command().get_matches();
    match Command::from_arg_matches(&matches)? {
        // The file may have set what the flags leave at their defaults.
        Command::Serve(_) => {
            let (_, flags) = matches.subcommand().expect("it is this one");
            serve::run(Config::load(flags.clone())?)?;
        }
        Command::Crd(crd) => return crd.run(),
        Command::TopologyTrigger(trigger) => trigger.run()?,
    }
    Ok(ExitCode::SUCCESS)
}
