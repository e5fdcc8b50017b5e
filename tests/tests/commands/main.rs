//! The commands that ask a running instance, run as a user would run them.

mod changes;
mod clusters;
mod cookbook;
mod formats;
mod get;
mod incident;
mod mcp;
mod own;
mod past;
mod paths;
mod reaching;
mod routes;
mod support;
#[path = "../contexts/terminal.rs"]
mod terminal;
mod triage;
mod watch;
