//! Waiting on conditions.
//!
//! In an attempt, an error means "wrong" and ends the wait. Only these mean "not yet":
//!
//! - [`wait_for!`](crate::wait_for), which is written like `ensure!`,
//! - [`OrWait::or_wait`], on a `Result` or an `Option`,
//! - a [`Response`](crate::Response) with another status or source than expected, unless it is
//!   a 500.

use anyhow::{Context, Error, Result};
use std::{fmt, time::Duration};
use tokio::time::{Instant, sleep, timeout};

/// The longest that any wait may take. The limit only turns a hang into a failure, so it is
/// generous.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Marks an error as one that time may mend.
#[derive(Debug)]
struct NotYet;

impl fmt::Display for NotYet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not yet")
    }
}

pub trait OrWait<T> {
    /// Lets [`eventually`] try again if this has failed.
    fn or_wait(self) -> Result<T>;
}

impl<T, E: Into<Error>> OrWait<T> for Result<T, E> {
    fn or_wait(self) -> Result<T> {
        self.map_err(|error| {
            // The message stays on top, for tests that fail outside a wait.
            Error::msg(NotYet).context(format!("{:#}", error.into()))
        })
    }
}

impl<T> OrWait<T> for Option<T> {
    fn or_wait(self) -> Result<T> {
        self.context(NotYet)
    }
}

/// Like `ensure!`, for a condition that may still come true.
#[macro_export]
macro_rules! wait_for {
    ($condition:expr $(,)?) => {
        $crate::wait_for!($condition, "{}", stringify!($condition))
    };
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return $crate::OrWait::or_wait(Err(::anyhow::anyhow!($($message)+))),
        }
    };
}

/// Repeats `attempt` while it says "not yet", and fails at once with any other error.
pub async fn eventually<T, F>(what: &str, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + WAIT_TIMEOUT;
    let mut pause = Duration::from_millis(2);
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if !error.is::<NotYet>() => {
                return Err(error.context(format!("went wrong while waiting for {what}")));
            }
            Err(error) if Instant::now() >= deadline => {
                return Err(error.context(format!("gave up waiting for {what}")));
            }
            Err(_) => sleep(pause).await,
        }
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// Awaits `future`, but not forever.
pub async fn with_timeout<T>(what: &str, future: impl Future<Output = T>) -> Result<T> {
    timeout(WAIT_TIMEOUT, future)
        .await
        .with_context(|| format!("gave up waiting for {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Response;
    use std::cell::Cell;

    /// How often `attempt` runs, if its third run would be the last.
    async fn runs(attempt: impl Fn() -> Result<()>) -> usize {
        let runs = Cell::new(0);
        let counted = || async {
            runs.set(runs.get() + 1);
            if runs.get() < 3 { attempt() } else { Ok(()) }
        };
        let outcome = eventually("it", counted).await;
        assert_eq!(outcome.is_ok(), runs.get() == 3);
        runs.get()
    }

    fn answer(status: u16) -> Response {
        let response = http::Response::builder().status(status).body(()).unwrap();
        Response::new("GET /".into(), response.into_parts().0, "{".into())
    }

    #[tokio::test]
    async fn what_may_still_come_is_tried_again() {
        let condition = || {
            wait_for!(answer(404).status == 200, "it is missing");
            Ok(())
        };
        assert_eq!(runs(condition).await, 3);
        assert_eq!(runs(|| None.or_wait().context("more")).await, 3);
        assert_eq!(runs(|| answer(200).hit().map(drop)).await, 3);
        assert_eq!(runs(|| answer(503).success().map(drop)).await, 3);
    }

    #[tokio::test]
    async fn anything_else_fails_at_once() {
        assert_eq!(runs(|| anyhow::bail!("wrong")).await, 1);
        assert_eq!(runs(|| answer(200).json().map(drop)).await, 1);
        assert_eq!(runs(|| answer(500).hit().map(drop)).await, 1);
        assert_eq!(runs(|| answer(500).code(404).map(drop)).await, 1);
    }
}
