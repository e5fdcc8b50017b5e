//! Times one kind of request on each server, for one row of the table.

use super::query::Query;
use crate::{
    fixture::Fixture,
    load::{self, Rested},
    report::{Figure, Request},
    server::{Kind, Server},
    writer,
};
use anyhow::{Context, Result};

pub(super) struct Row<'a> {
    pub(super) form: &'static str,
    pub(super) query: &'a Query,
    /// The mean size of informerd's answer.
    pub(super) bytes: f64,
    pub(super) targets: Targets,
}

/// How many times less CPU than the apiserver informerd should take, and what share of nginx's.
pub(super) struct Targets {
    pub(super) less_than_apiserver: Option<f64>,
    pub(super) of_nginx: Option<f64>,
}

impl Targets {
    /// What any hit should save.
    pub(super) const LESS: f64 = 15.0;
}

impl Row<'_> {
    pub(super) async fn measure(
        self,
        fixture: &Fixture,
        servers: &[Rested],
        rounds: usize,
        request: impl AsyncFn(&Server, usize) -> Result<()>,
    ) -> Result<Request> {
        let costs = load::measure(servers, self.query.connections(), rounds, request);
        let costs = writer::beside(fixture, &fixture.pods, costs).await?;
        let cost = |kind| Some(costs[position(servers, kind)?]);
        let informerd = cost(Kind::Informerd).context("informerd was not measured")?;
        Ok(Request {
            query: self.query.name,
            form: self.form,
            bytes: self.bytes,
            informerd,
            less_than_apiserver: cost(Kind::Apiserver).map(|apiserver| {
                Figure::ratio(apiserver, informerd).at_least(self.targets.less_than_apiserver)
            }),
            of_nginx: cost(Kind::Nginx)
                .map(|nginx| Figure::ratio(informerd, nginx).at_most(self.targets.of_nginx)),
            of_baseline: cost(Kind::Baseline)
                .map(|baseline| Figure::of_baseline(informerd, baseline)),
        })
    }
}

pub(super) fn position(servers: &[Rested], kind: Kind) -> Option<usize> {
    servers.iter().position(|it| it.server.kind == kind)
}
