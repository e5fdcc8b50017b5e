//! The commands that ask a running instance, run as a user would run them.

mod clusters;
mod cookbook;
mod get;
mod own;
mod past;
mod paths;
mod reaching;
mod routes;
mod support;
mod watch;
