//! A target whose cache can be made to fall behind.

use crate::target::{EVERYTHING, Target};
use anyhow::Result;
use informerd_tests::{Client, ControlPlane, Informerd, TcpFaultProxy, eventually, wait_for};

pub(crate) struct Lag(Option<(TcpFaultProxy, Client)>);

/// A reflector that stands still.
pub(crate) struct Held<'a>(Option<&'a TcpFaultProxy>, &'a Target);

impl Lag {
    /// For the direct target, which has no reflector to hold.
    pub(crate) const NONE: Self = Self(None);

    pub(crate) async fn target(control_plane: &ControlPlane) -> Result<(Target, Self)> {
        let relay = TcpFaultProxy::start(control_plane.port()).await?;
        let informerd = Informerd::builder(control_plane).via(relay.url());
        // Or informerd would notice the silence, and forward everything for that reason.
        let patient = ["--allow-writes", "--max-staleness=10m"];
        let target = Target::shared(informerd.args(EVERYTHING).args(patient)).await?;
        target.warm().await?;
        let lag = Self(Some((relay, control_plane.admin())));
        Ok((target.isolated().await?, lag))
    }

    /// Lets the cache catch up, so that it has an answer to go wrong with, and stops its reflector.
    pub(crate) async fn hold<'a>(&'a self, target: &'a Target) -> Result<Held<'a>> {
        let Some((relay, admin)) = &self.0 else {
            return Ok(Held(None, target));
        };
        let core = ["configmaps", "secrets", "services"].map(|plural| target.core(plural));
        for path in core.iter().chain([&target.apps("deployments")]) {
            eventually("the cache to catch up", || async {
                let cached = target.client.get(path).await?.hit()?.json()?;
                let direct = admin.read(path).await?;
                wait_for!(cached["items"] == direct["items"], "{path} is behind");
                Ok(())
            })
            .await?;
        }
        relay.hold_reflector();
        Ok(Held(Some(relay), target))
    }
}

impl Held<'_> {
    /// Checks that the cache did miss a write to `collection`, and lets the reflector run again.
    pub(crate) async fn release(self, collection: &str) -> Result<()> {
        if let Self(Some(relay), target) = self {
            target
                .client
                .get(collection)
                .await?
                .forwarded("pending-write")?;
            relay.release_reflector();
        }
        Ok(())
    }
}
