//! Lets all who need etcd's revision at about the same time share one request.

use informerd_task::{Flight, Instant, SingleFlight};
use informerd_wire::ResourceVersion;
use tokio::runtime::Handle;

/// The answer to a probe.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Revision {
    Etcd(ResourceVersion),
    /// Upstream is another instance, and this is the version of its cache. That says nothing of
    /// other types, and is known to be current only if the probe's purpose was a proof.
    Cached(ResourceVersion),
}

/// The last probe: when it was sent, and its answer unless it failed.
type Attempt = (Instant, Option<Revision>);

#[derive(Default)]
pub(crate) struct SharedProbe(SingleFlight<Option<Attempt>>);

impl Revision {
    pub(crate) fn version(self) -> ResourceVersion {
        match self {
            Self::Etcd(version) | Self::Cached(version) => version,
        }
    }
}

impl SharedProbe {
    /// When the last probe was sent and what it returned, if `will_do` takes that time. Otherwise
    /// `probe` is run for them.
    pub(crate) async fn get(
        &self,
        will_do: impl FnOnce(Instant) -> bool,
        probe: impl Future<Output = Option<Revision>> + Send + 'static,
    ) -> Option<(Instant, Revision)> {
        let reuse = |last: &Option<Attempt>| last.filter(|(sent, _)| will_do(*sent));
        let attempt = |mut last: Flight<Option<Attempt>>| async move {
            let sent = Instant::now();
            *last.insert((sent, probe.await))
        };
        let (sent, revision) = self.0.run(&Handle::current(), reuse, attempt).await.ok()?;
        Some((sent, revision?))
    }
}
