//! Programs that each have a token, a connection, and informers of three types.

use super::{
    informer::Informer,
    objects,
    plane::Plane,
    route::{self, Needs, Route, Way},
    trial::{Spent, Trial},
};
use crate::{fixture::ALL_PODS, pod::PER_APP};
use anyhow::{Result, ensure};
use futures_util::future::{select_all, try_join_all};
use informerd_tests::{Event, Kubeconfig};

pub(super) const PROGRAMS: usize = 100;

pub(super) async fn run(trial: Trial<'_>) -> Result<Spent> {
    let tokens = trial.plane.tokens(1 + PROGRAMS, None).await?;
    let first = async |route: &Route| first_use(route, &tokens[0]).await;
    let warm = trial.first_use(Needs::Callers, first).await?;
    let all = async |route: &Route| {
        let start = async |token: &String| {
            let informers = Informers::sync(route.plane, &route.caller(token)).await?;
            let is_direct = route.way() == Way::Direct;
            ensure!(is_direct || informers.are_hits(), "a watch was forwarded");
            Ok(informers)
        };
        try_join_all(tokens[1..].iter().map(&start)).await
    };
    Ok(warm.measure(all).await?.0)
}

pub(super) async fn first_use(route: &Route<'_>, token: &str) -> Result<()> {
    Informers::sync(route.plane, &route.caller(token))
        .await
        .map(drop)
}

/// One program's informers.
pub(super) struct Informers([Informer; 3]);

impl Informers {
    pub(super) async fn sync(plane: &Plane, kubeconfig: &Kubeconfig) -> Result<Self> {
        let (client, pods) = (route::connect(kubeconfig)?, &plane.pods);
        let slices = "/apis/discovery.k8s.io/v1/endpointslices";
        let informers = tokio::try_join!(
            Informer::sync(&client, ALL_PODS, pods.len()),
            Informer::sync(&client, "/api/v1/services", objects::services(pods)),
            Informer::sync(&client, slices, pods.len() / PER_APP),
        )?;
        Ok(Self(informers.into()))
    }

    pub(super) fn are_hits(&self) -> bool {
        self.0.iter().all(Informer::is_hit)
    }

    /// Keeps all of them watching until one sees a change.
    pub(super) async fn next_change(&mut self) -> Result<Event> {
        let changes = self.0.iter_mut().map(|it| Box::pin(it.next_change()));
        select_all(changes).await.0
    }
}
