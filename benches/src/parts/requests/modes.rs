//! What a GET costs in caller mode, against shared mode.

use super::query::Query;
use crate::{
    fixture::Fixture,
    load::{self, Rested},
    report::{Figure, Report},
    server::{Kind, Server},
};
use anyhow::Result;
use informerd_tests::Informerd;

/// The reviews that keep the caller's decisions warm are part of the cost.
pub(super) async fn compare(
    fixture: &Fixture,
    gets: &Query,
    rounds: usize,
    report: &mut Report,
) -> Result<()> {
    let plane = fixture.control_plane();
    let (identity, files) = (plane.authority().server()?, plane.scratch());
    let mut shared = Informerd::builder(plane)
        .args(["--resource", "pods", "--tls-cert"])
        .arg(files.write("cert", identity.cert)?)
        .arg("--tls-key")
        .arg(files.write("key", identity.key)?)
        .start()
        .await?;
    shared.prints_log = false;
    let caller = fixture.informerd(&["--resource=pods"]).await?;
    let servers = [
        caller.server.clone(),
        fixture.server(Kind::Informerd, shared.url().into(), vec![shared.pid()]),
    ];
    let servers = servers.map(|server| Rested { server, idle: 0.0 });
    // One pod comes first, while the caller holds no decision that is wider than its request.
    for (name, paths) in [
        ("A repeated GET", &gets.paths[..1]),
        ("A GET", &gets.paths[..]),
    ] {
        let get = async |server: &Server, turn: usize| {
            server.drain(&paths[turn % paths.len()]).await.map(drop)
        };
        for Rested { server, .. } in &servers {
            server.warm(&paths[0]).await?;
        }
        // A small difference takes more rounds to show.
        let costs = load::measure(&servers, gets.connections(), 5 * rounds, get).await?;
        report.add(
            format!("{name} under `--auth caller`, against shared mode"),
            Figure::ratio(costs[0], costs[1]).at_most(1.15),
            "Without writes",
        );
    }
    Ok(())
}
