//! The programs of [`informers`] once they have synced. Through informerd, each has a sidecar at
//! the defaults, whose upstream is one shared instance.

use super::{
    informers::{self, Informers, PROGRAMS},
    route::{Needs, Route, Way},
    trial::{Spent, Trial},
};
use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{Informerd, Kubeconfig, eventually, samples, wait_for, with_timeout};
use std::time::Duration;
use tokio::time::timeout;

pub(super) async fn run(trial: Trial<'_>, steady_for: Duration) -> Result<Spent> {
    let plane = trial.plane;
    let tokens = plane.tokens(1 + PROGRAMS, None).await?;
    let first = async |route: &Route| informers::first_use(route, &tokens[0]).await;
    let warm = trial.first_use(Needs::Callers, first).await?;
    let mut programs = Vec::new();
    for token in &tokens[1..] {
        programs.push(Program::start(&warm.route, token).await?);
    }
    let idle = async |_: &Route| {
        let changes = programs.iter_mut().map(|it| it.informers.next_change());
        match timeout(steady_for, try_join_all(changes)).await {
            Ok(changes) => bail!("the cluster was not idle: {}", changes?[0].summary()),
            Err(_elapsed) => Ok(()),
        }
    };
    let (spent, _route) = warm.measure(idle).await?;

    // A watch that is stuck would cost nothing.
    let pod = &plane.pods[0];
    let service = format!(
        "/api/v1/namespaces/{}/services/{}",
        pod.namespace, pod.app.name
    );
    plane.admin.patch(&service, &samples::change()).await?;
    for program in &mut programs {
        let event = with_timeout("a change", program.informers.next_change());
        let event = event.await??.summary();
        ensure!(event == format!("MODIFIED {}", pod.app.name), "{event}");
    }
    Ok(spent)
}

struct Program {
    informers: Informers,
    _sidecar: Option<Informerd>,
}

impl Program {
    async fn start(route: &Route<'_>, token: &str) -> Result<Self> {
        let (plane, upstream) = (route.plane, route.caller(token));
        if route.way() == Way::Direct {
            let informers = Informers::sync(plane, &upstream).await?;
            return Ok(Self {
                informers,
                _sidecar: None,
            });
        }
        let builder = Informerd::builder(plane.control_plane()).kubeconfig(upstream);
        let mut sidecar = builder.start().await?;
        sidecar.prints_log = false;
        let kubeconfig = Kubeconfig::plain(sidecar.url());
        let informers = eventually("a sidecar to fill", || async {
            let informers = Informers::sync(plane, &kubeconfig).await?;
            wait_for!(informers.are_hits(), "a watch was forwarded");
            Ok(informers)
        });
        Ok(Self {
            informers: informers.await?,
            _sidecar: Some(sidecar),
        })
    }
}
