//! A caching read proxy for the Kubernetes API.

mod config;
mod kubeconfig;
mod logging;
mod serve;
mod values;

use self::config::Config;
use clap::{CommandFactory, Parser};
use std::process::ExitCode;

/// A caching read proxy for the Kubernetes API
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Keep caches warm, and answer GET, LIST and WATCH from them
    #[command(after_help = EXAMPLES)]
    Serve(Config),
}

const EXAMPLES: &str = "\
Examples:
  informerd serve --resource pods,deployments
  informerd serve --write-kubeconfig ~/.kube/informerd --allow-writes";

fn main() -> ExitCode {
    let (_serve, flags) = Command::command()
        .get_matches()
        .remove_subcommand()
        .expect("clap requires one");
    match Config::load(flags).and_then(serve::run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
