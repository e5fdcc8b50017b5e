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

pub(crate) fn start(level: Level, format: Format) {
    // tracing's own TRACE is left out of the binary.
    let (level, requests) = match level {
        Level::Error => (LevelFilter::ERROR, LevelFilter::OFF),
        Level::Warn => (LevelFilter::WARN, LevelFilter::OFF),
        Level::Info => (LevelFilter::INFO, LevelFilter::OFF),
        Level::Debug => (LevelFilter::DEBUG, LevelFilter::OFF),
        Level::Trace => (LevelFilter::DEBUG, LevelFilter::DEBUG),
    };
    // Libraries stay silent: some would log headers and bodies.
    let targets = Targets::new()
        .with_target("informerd", level)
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
