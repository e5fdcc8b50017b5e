//! The threads that commands run on. Each thread has a runtime of its own.

use anyhow::{Context, Result};
use std::{io, thread};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::sync::CancellationToken;
use tracing::Span;

pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = new()?;
    let result = runtime.block_on(work);
    // An exec plugin may still be waiting for a person.
    runtime.shutdown_background();
    result
}

/// Starts a thread that logs within `span`, and drops all its tasks once it is `stopped`. Call this
/// outside async code: a failure drops a runtime, and tokio panics if that happens within another.
pub(crate) fn start_thread(name: &str, span: &Span, stopped: CancellationToken) -> Result<Handle> {
    let runtime = new()?;
    let (handle, span) = (runtime.handle().clone(), span.clone());
    thread::Builder::new()
        .name(name.into())
        .spawn(move || span.in_scope(|| runtime.block_on(stopped.cancelled())))
        .with_context(|| format!("can't start the {name} thread"))?;
    Ok(handle)
}

fn new() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
