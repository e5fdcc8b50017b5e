use std::{future::pending, panic::resume_unwind};
use tokio::task::spawn_blocking;

/// Starts `work` on a thread for blocking, at once. A panic there becomes one of the caller.
pub fn run_blocking<T, F>(work: F) -> impl Future<Output = T> + use<T, F>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let span = tracing::Span::current();
    let task = spawn_blocking(move || span.in_scope(work));
    async {
        match task.await.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller.
            Err(Err(_)) => pending().await,
        }
    }
}
