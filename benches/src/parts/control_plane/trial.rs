//! One workload, run one way. It is measured twice: first a single client that finds informerd new
//! and empty, and then the workload itself.

use super::{
    plane::Plane,
    route::{Needs, Route, Way},
    window::{Usage, Window},
};
use anyhow::Result;

pub(super) struct Trial<'a> {
    pub(super) plane: &'a Plane,
    way: Way,
    window: &'a Window,
}

/// A trial after its first use.
pub(super) struct Warm<'a> {
    pub(super) route: Route<'a>,
    window: &'a Window,
    first_use: Usage,
}

pub(super) struct Spent {
    pub(super) first_use: Usage,
    pub(super) workload: Usage,
}

impl<'a> Trial<'a> {
    pub(super) fn new(plane: &'a Plane, way: Way, window: &'a Window) -> Self {
        Self { plane, way, window }
    }

    /// Measures informerd's start, `client`, and the filling of the caches that it asked for.
    pub(super) async fn first_use(
        self,
        needs: Needs,
        client: impl AsyncFnOnce(&Route) -> Result<()>,
    ) -> Result<Warm<'a>> {
        let Self { plane, way, window } = self;
        let work = async {
            let route = Route::open(plane, way, needs).await?;
            client(&route).await?;
            route.filled().await?;
            Ok(route)
        };
        let (route, first_use) = window.measure(plane, work).await?;
        Ok(Warm {
            route,
            window,
            first_use,
        })
    }
}

impl<'a> Warm<'a> {
    /// What `work` returns lives until the measurement ends. So does informerd, which is returned
    /// for the checks that follow.
    pub(super) async fn measure<T>(
        self,
        work: impl AsyncFnOnce(&Route) -> Result<T>,
    ) -> Result<(Spent, Route<'a>)> {
        let Self {
            route,
            window,
            first_use,
        } = self;
        let (_, workload) = window.measure(route.plane, work(&route)).await?;
        Ok((
            Spent {
                first_use,
                workload,
            },
            route,
        ))
    }
}

impl Spent {
    /// What a control plane with no clients spends during the others' trials.
    pub(super) async fn idling(plane: &Plane, window: &Window) -> Result<Self> {
        let ((), first_use) = window.measure(plane, async { Ok(()) }).await?;
        let ((), workload) = window.measure(plane, async { Ok(()) }).await?;
        Ok(Self {
            first_use,
            workload,
        })
    }
}
