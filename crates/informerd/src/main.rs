//! The commands of informerd: flags, configuration and wiring.

mod check;
mod cluster;
mod config;
mod crd;
mod instance;
mod kubeconfig;
mod logging;
mod presets;
mod rbac;
mod resources;
mod rights;
mod runtime;
mod serve;
mod signals;
mod status;
mod terminal;
mod trigger;
mod values;
mod verify;
mod wiring;

use self::{
    config::Config, crd::Crd, rbac::Rbac, status::Status, trigger::Trigger, verify::Verify,
};
use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use clap_complete::Shell;
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// glibc's allocator keeps most of what a burst has freed, and jemalloc gives it back. Its options
/// are in `.cargo/config.toml`.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// A caching read proxy for the Kubernetes API
#[derive(Parser)]
#[command(name = "informerd", version, after_help = EXAMPLES)]
enum Command {
    /// Keep caches warm, and answer GET, LIST and WATCH from them
    #[command(after_help = EXAMPLES)]
    Serve(Box<Config>),
    /// Try the configuration, the connection, each type and each right, and say what to fix
    Check(Box<Config>),
    /// Print the least roles that a configuration needs
    Rbac(Box<Rbac>),
    /// Show a running instance's caches, its costliest clients, and why it forwards
    Status(Status),
    /// Have a running instance compare each of its caches with upstream's list
    Verify(Verify),
    /// Manage a CRD that a cache depends on
    Crd(Crd),
    /// Run OpenYurt's controller that makes clients notice a change of service topology
    TopologyTrigger(Trigger),
    /// Print a shell's completions
    Completions { shell: Shell },
}

const EXAMPLES: &str = "\
Examples:
  informerd serve --resource pods,deployments
  informerd serve --write-kubeconfig ~/.kube/informerd --allow-writes
  informerd serve --preset spark --index 'pods:image=spec.containers[*].image'
  informerd check --config informerd.yaml
  informerd rbac --resource pods --service-account shop:web | kubectl apply -f -
  informerd status
  source <(informerd completions bash)";

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let matches = Command::command().get_matches();
    // The file may have set what the flags leave at their defaults.
    let config = || Config::load(matches.subcommand().expect("one is required").1.clone());
    match Command::from_arg_matches(&matches)? {
        Command::Serve(_) => serve::run(config()?)?,
        Command::Check(_) => return Ok(check::run(&config()?)),
        Command::Rbac(rbac) => rbac.run(&config()?)?,
        Command::Status(status) => status.run()?,
        Command::Verify(verify) => return Ok(verify.run()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "informerd", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::Crd(crd) => return crd.run(),
        Command::TopologyTrigger(trigger) => trigger.run()?,
    }
    Ok(ExitCode::SUCCESS)
}
