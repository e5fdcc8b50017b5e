//! kubectl.

mod custom_resources;
mod dry_runs;
mod every_type;
mod lagging_reflector;
mod workflow;

const AGENT: &str = "kubectl/";
