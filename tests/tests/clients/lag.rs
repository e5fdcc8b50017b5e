//! A route whose cache can be made to fall behind.

use crate::route::{EVERYTHING, Route};
use anyhow::{Result, ensure};
use informerd_tests::{Cable, Client, ControlPlane, Informerd, eventually};

pub(crate) struct Lag(Option<(Cable, Client)>);

/// A feed that stands still.
pub(crate) struct Held<'a>(Option<&'a Cable>, &'a Route);

impl Lag {
    /// For the direct route, which has no feed to hold.
    pub(crate) const NONE: Self = Self(None);

    pub(crate) async fn route(control_plane: &ControlPlane) -> Result<(Route, Self)> {
        let relay = Cable::start(control_plane.port()).await?;
        let informerd = Informerd::builder(control_plane).via(relay.url());
        // Or informerd would notice the silence, and forward everything for that reason.
        let patient = ["--allow-writes", "--max-staleness=10m"];
        let route = Route::shared(informerd.args(EVERYTHING).args(patient)).await?;
        route.warm().await?;
        let lag = Self(Some((relay, control_plane.admin())));
        Ok((route.isolated().await?, lag))
    }

    /// Lets the cache catch up, so that it has an answer to go wrong with, and stops its feed.
    pub(crate) async fn hold<'a>(&'a self, route: &'a Route) -> Result<Held<'a>> {
        let Some((relay, admin)) = &self.0 else {
            return Ok(Held(None, route));
        };
        let core = ["configmaps", "secrets", "services"].map(|plural| route.core(plural));
        for path in core.iter().chain([&route.apps("deployments")]) {
            eventually("the cache to catch up", || async {
                let cached = route.client.get(path).await?.hit()?.json()?;
                let direct = admin.read(path).await?;
                ensure!(cached["items"] == direct["items"], "{path} is behind");
                Ok(())
            })
            .await?;
        }
        relay.hold_feed();
        Ok(Held(Some(relay), route))
    }
}

impl Held<'_> {
    /// Checks that the cache did miss a write to `collection`, and lets the feed run again.
    pub(crate) async fn release(self, collection: &str) -> Result<()> {
        if let Self(Some(relay), route) = self {
            route
                .client
                .get(collection)
                .await?
                .forwarded("pending-write")?;
            relay.release_feed();
        }
        Ok(())
    }
}
