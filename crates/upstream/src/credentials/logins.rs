//! The logins of this process, which all contexts of one user share.

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::BTreeMap, sync::Arc, time::Instant};

/// The lock is held while a plugin runs or a provider is asked.
type Shared<T> = Arc<tokio::sync::Mutex<Login<T>>>;

/// Logins by a digest of the settings that make them equal. They last as long as the process, as in
/// `globalCache` of client-go's `plugin/pkg/client/auth/exec/exec.go`.
pub(super) struct Logins<T>(Mutex<BTreeMap<Vec<u8>, Shared<T>>>);

pub(super) struct Login<T> {
    /// The newest credentials, which a later failure leaves in place.
    pub(super) issued: Option<T>,
    last_attempt: Option<(Instant, Result<T, String>)>,
}

impl<T> Logins<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(super) fn get(&self, settings: &Value) -> Shared<T> {
        let login = Login {
            issued: None,
            last_attempt: None,
        };
        let mut logins = self.0.lock();
        let entry = logins.entry(key(settings));
        entry.or_insert_with(|| Arc::new(login.into())).clone()
    }

    /// Makes `settings` lead to `login` too.
    pub(super) fn alias(&self, settings: &Value, login: &Shared<T>) {
        self.0.lock().insert(key(settings), login.clone());
    }
}

fn key(settings: &Value) -> Vec<u8> {
    let digest = digest(&SHA256, settings.to_string().as_bytes());
    digest.as_ref().to_vec()
}

impl<T: Clone> Login<T> {
    /// Awaits `attempt`, unless another has ended since `asked`. So those who have waited for a
    /// login that the user cancels don't each begin one more.
    pub(super) async fn attempt(
        &mut self,
        asked: Instant,
        attempt: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        if let Some((ended, result)) = &self.last_attempt
            && *ended > asked
        {
            return result.clone();
        }
        let result = attempt.await;
        self.last_attempt = Some((Instant::now(), result.clone()));
        self.issued = result.clone().ok().or(self.issued.take());
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[tokio::test]
    async fn a_failure_is_shared_only_with_those_who_waited_for_it() {
        let shared = Logins::new().get(&Value::Null);
        let mut login = shared.lock().await;
        let before = Instant::now() - Duration::from_secs(1);
        let failure = Err("cancelled".to_owned());
        assert_eq!(
            login.attempt(before, async { failure.clone() }).await,
            failure
        );
        assert_eq!(login.attempt(before, async { Ok(1) }).await, failure);
        assert_eq!(login.attempt(Instant::now(), async { Ok(2) }).await, Ok(2));
        assert_eq!(login.issued, Some(2));
    }
}
