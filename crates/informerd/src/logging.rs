use clap::ValueEnum;
use informerd_server::{ACCESS_LOG, REQUEST_LOG};
use serde::Deserialize;
use std::io::{self, IsTerminal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(Clone, Copy, Debug, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Text,
    Json,
}

/// The libraries that log at `--log-level debug`: TLS handshakes and connection attempts. All
/// others stay silent, because some of them log headers or bodies.
const CONNECTION_TARGETS: [&str; 2] = ["rustls", "hyper_util::client::legacy::connect"];

/// Logs HTTP/2 frames at `--log-level trace`. At DEBUG it leaves out header fields and payloads.
const FRAME_TARGET: &str = "h2";

pub(crate) fn start(level: Level, format: Format) {
    let (own, connections, requests) = match level {
        Level::Error => (LevelFilter::ERROR, LevelFilter::OFF, LevelFilter::OFF),
        Level::Warn => (LevelFilter::WARN, LevelFilter::OFF, LevelFilter::OFF),
        Level::Info => (LevelFilter::INFO, LevelFilter::OFF, LevelFilter::OFF),
        Level::Debug => (LevelFilter::DEBUG, LevelFilter::DEBUG, LevelFilter::OFF),
        Level::Trace => (LevelFilter::DEBUG, LevelFilter::DEBUG, LevelFilter::DEBUG),
    };
    let targets = Targets::new()
        .with_target("informerd", own)
        .with_targets(CONNECTION_TARGETS.map(|target| (target, connections)))
        .with_target(FRAME_TARGET, requests)
        .with_target(REQUEST_LOG, requests)
        .with_target(ACCESS_LOG, LevelFilter::INFO);
    let lines = fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = match format {
        Format::Text if io::stderr().is_terminal() => lines.boxed(),
        Format::Text => lines.with_ansi(false).boxed(),
        Format::Json => lines
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .init();
}
