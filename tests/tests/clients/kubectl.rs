//! kubectl.

mod custom_resources;
mod every_type;
mod lagging_reflector;
mod workflow;

const AGENT: &str = "kubectl/";
