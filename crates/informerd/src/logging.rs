use clap::ValueEnum;
use informerd_server::{ACCESS_LOG, REQUEST_LOG};
use serde::Deserialize;
use std::{
    io::{self, IsTerminal},
    panic,
    sync::mpsc,
    thread,
    time::Duration,
};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Registry, filter::Targets, fmt, prelude::*, reload};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

/// Further lines are dropped while stderr takes none.
const MAX_QUEUED_LINES: usize = 4096;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// The thread that writes the log, so that no other waits for a stalled reader of stderr. Dropping
/// this writes the lines that are still queued.
#[must_use]
pub(crate) struct Log {
    writer: Option<WorkerGuard>,
    targets: reload::Handle<Targets, Registry>,
    pub(crate) dropped_lines: ErrorCounter,
}

impl Log {
    pub(crate) fn set_level(&self, level: Level) {
        // This fails only without the subscriber, which lasts as long as the process.
        let _ = self.targets.reload(targets(level));
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // The guard reports a stalled writer on stdout, which may be the same stalled pipe.
        let (writer, (done, is_done)) = (self.writer.take(), mpsc::channel::<()>());
        let _ = thread::Builder::new().spawn(move || drop((writer, done)));
        let _ = is_done.recv_timeout(FLUSH_TIMEOUT);
    }
}

fn targets(level: Level) -> Targets {
    let (own, connections, requests) = match level {
        Level::Error => (LevelFilter::ERROR, LevelFilter::OFF, LevelFilter::OFF),
        Level::Warn => (LevelFilter::WARN, LevelFilter::OFF, LevelFilter::OFF),
        Level::Info => (LevelFilter::INFO, LevelFilter::OFF, LevelFilter::OFF),
        Level::Debug => (LevelFilter::DEBUG, LevelFilter::DEBUG, LevelFilter::OFF),
        Level::Trace => (LevelFilter::DEBUG, LevelFilter::DEBUG, LevelFilter::DEBUG),
    };
    Targets::new()
        .with_target("informerd", own)
        .with_targets(CONNECTION_TARGETS.map(|target| (target, connections)))
        .with_target(FRAME_TARGET, requests)
        .with_target(REQUEST_LOG, requests)
        .with_target(ACCESS_LOG, LevelFilter::INFO)
}

/// Under `--contexts`, a line of JSON lists all its spans, since the outermost names the context.
pub(crate) fn start(level: Level, format: Format, has_contexts: bool) -> Log {
    let (filter, targets) = reload::Layer::new(targets(level));
    let (queue, writer) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_QUEUED_LINES)
        .thread_name("log")
        .finish(io::stderr());
    let dropped_lines = queue.error_counter();
    let lines = fmt::layer().with_writer(queue).with_target(false);
    let lines = match format {
        Format::Text if io::stderr().is_terminal() => lines.boxed(),
        Format::Text => lines.with_ansi(false).boxed(),
        Format::Json => lines
            .json()
            .flatten_event(true)
            .with_span_list(has_contexts)
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(filter)
        .with(lines)
        .init();
    // The default hook writes to stderr itself.
    panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Log {
        writer: Some(writer),
        targets,
        dropped_lines,
    }
}
