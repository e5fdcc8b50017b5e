//! The commands of informerd: flags, configuration and wiring.

mod at;
mod check;
mod child;
mod cluster;
mod config;
mod contexts;
mod crd;
mod instance;
mod kubeconfig;
mod logging;
mod mcp;
mod pod;
mod presets;
mod provision;
mod query_commands;
mod rbac;
mod resources;
mod rights;
mod run;
mod runtime;
mod serve;
mod signals;
mod status;
mod terminal;
mod trigger;
mod values;
mod verify;
mod when;
mod wiring;

use self::{
    at::At,
    config::Config,
    crd::Crd,
    mcp::Mcp,
    provision::Provision,
    query_commands::{Changes, Diff, Get, Inspect, Problems, Search, Tree},
    rbac::Rbac,
    run::Run,
    status::Status,
    trigger::Trigger,
    verify::Verify,
};
use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use clap_complete::Shell;
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// glibc's allocator keeps most of what a burst has freed, and jemalloc gives it back. Its options
/// are in `malloc_conf.c`.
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
    /// Run a command against an instance that only that command can use
    Run(Box<Run>),
    /// Try the configuration, the connection, each type and each right, and say what to fix
    Check(Box<Config>),
    /// Say whether `serve` would take a configuration, without asking the cluster
    Validate(Box<Config>),
    /// Print the least roles that a configuration needs
    Rbac(Box<Rbac>),
    /// Show a running instance's caches, its costliest clients, and why it forwards
    Status(Status),
    /// Have a running instance compare each of its caches with upstream's list
    Verify(Verify),
    /// List what is unhealthy, the worst first, each under its top owner
    Problems(Problems),
    /// Show an object's health, what it touches, its warnings and the recent changes to all of those
    Inspect(Inspect),
    /// List objects: filtered, sorted or counted, in one cluster or several
    Get(Box<Get>),
    /// Find objects of any cached type by name, label or image
    Search(Search),
    /// Show what an object owns, to any depth
    Tree(Tree),
    /// Show what has changed: when, through which tool, and which fields
    Changes(Changes),
    /// Show the net difference between two moments of the record
    Diff(Diff),
    /// Run kubectl, k9s or a script against a past moment of the record
    At(At),
    /// Offer the queries and logs to an assistant, read-only, by MCP on stdio
    Mcp(Mcp),
    /// Manage a CRD that a cache depends on
    Crd(Crd),
    /// Make a shared service's certificate, and publish its authority. The Helm chart runs this
    Provision(Box<Provision>),
    /// Run OpenYurt's controller that makes clients notice a change of service topology
    TopologyTrigger(Trigger),
    /// Print a shell's completions
    Completions { shell: Shell },
}

const EXAMPLES: &str = "\
Examples:
  informerd serve --resource pods,deployments
  informerd serve --write-kubeconfig ~/.kube/informerd --allow-writes
  informerd serve --contexts '*' --write-kubeconfig ~/.kube/informerd
  informerd run --allow-writes -- k9s
  informerd serve --preset spark --index 'pods:image=spec.containers[*].image'
  informerd check --config informerd.yaml
  informerd rbac --resource pods --service-account shop:web | kubectl apply -f -
  informerd status
  informerd get pods -A --sort-by -column:Restarts --limit 10
  informerd at 20m -- k9s
  source <(informerd completions bash)";

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        // `eprintln!` would panic at a closed pipe.
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let matches = Command::command().get_matches();
    let flags = matches.subcommand().expect("one is required").1;
    // The file may have set what the flags leave at their defaults.
    let config = || Config::load(flags.clone());
    match Command::from_arg_matches(&matches)? {
        Command::Serve(_) => serve::run(config()?)?,
        Command::Run(run) => return run.run(config()?, flags),
        Command::Check(_) => return Ok(check::run(&config()?)),
        Command::Validate(_) => {
            config()?.warnings().iter().for_each(terminal::remark);
            terminal::say("The configuration is valid.");
        }
        Command::Rbac(rbac) => rbac.run(&config()?)?,
        Command::Status(status) => return status.run(),
        Command::Verify(verify) => return Ok(verify.run()),
        Command::Problems(problems) => return runtime::block_on(problems.run()),
        Command::Inspect(inspect) => return runtime::block_on(inspect.run()),
        Command::Get(get) => return runtime::block_on(get.run()),
        Command::Search(search) => return runtime::block_on(search.run()),
        Command::Tree(tree) => return runtime::block_on(tree.run()),
        Command::Changes(changes) => return runtime::block_on(changes.run()),
        Command::Diff(diff) => return runtime::block_on(diff.run()),
        Command::At(at) => return runtime::block_on(at.run()),
        Command::Mcp(mcp) => mcp.run()?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "informerd", &mut script);
            terminal::print(script)?;
        }
        Command::Crd(crd) => return crd.run(),
        Command::Provision(provision) => provision.run()?,
        Command::TopologyTrigger(trigger) => trigger.run()?,
    }
    Ok(ExitCode::SUCCESS)
}
