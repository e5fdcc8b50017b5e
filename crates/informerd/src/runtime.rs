//! The threads that commands run on. Each thread has a runtime of its own.

use anyhow::{Context, Result};
use std::{future::pending, io, thread};
use tokio::runtime::{Builder, Handle, Runtime};

pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = new()?;
    let result = runtime.block_on(work);
    // An exec plugin may still be waiting for a person.
    runtime.shutdown_background();
    result
}

/// Starts a thread that lasts as long as the process. Call this outside [`block_on`]: a failure
/// drops a runtime, and tokio panics if that happens within another runtime.
pub(crate) fn start_thread(name: &str) -> Result<Handle> {
    let runtime = new()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name(name.into())
        .spawn(move || runtime.block_on(pending::<()>()))
        .with_context(|| format!("can't start the {name} thread"))?;
    Ok(handle)
}

fn new() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
