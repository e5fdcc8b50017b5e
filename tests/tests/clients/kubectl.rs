//! kubectl.

mod custom_resources;
mod every_type;
mod lagging_feed;
mod workflow;

const AGENT: &str = "kubectl/";
