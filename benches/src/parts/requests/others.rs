//! The reads that are more than one request, or whose answers aren't the apiserver's bytes.

use super::{
    options::RequestOptions,
    query::Query,
    row::{Row, Targets, position},
};
use crate::{
    fixture::Fixture,
    load::Rested,
    nginx::Nginx,
    report::Report,
    server::{Kind, Server},
};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use informerd_tests::{Informerd, eventually};
use memchr::memmem;

#[derive(Clone, Copy)]
enum Read {
    /// A list in pages of 500, as client-go's pager takes it.
    Paged,
    /// The apiserver ignores `keepFields`, and sends the whole pods.
    KeptFields,
    /// A watch, until it has had each pod once.
    WebSocket,
    Forwarded,
}

/// `hitting` are the servers that answer for themselves.
pub(super) async fn measure(
    fixture: &Fixture,
    hitting: &[Rested],
    nginx: Option<&Nginx>,
    options: &RequestOptions,
    report: &mut Report,
) -> Result<()> {
    let [get, _, _, namespace, all] = &Query::all(&fixture.pods);
    for (read, form, query) in [
        (Read::Paged, "JSON in pages", all),
        (Read::KeptFields, "keepFields", namespace),
        (Read::KeptFields, "keepFields", all),
        (Read::WebSocket, "WebSocket", namespace),
        (Read::Forwarded, "Forwarded", get),
        (Read::Forwarded, "Forwarded", namespace),
    ] {
        if !options.wants(form, query.name) {
            continue;
        }
        let (servers, _running) = match read {
            Read::Forwarded => forwarders(fixture, nginx, options).await?,
            _ => (hitting.to_vec(), Vec::new()),
        };
        let request = async |server: &Server, turn: usize| {
            let path = &query.paths[turn % query.paths.len()];
            read.send(server, path, query.pods).await
        };
        let mut lengths = Vec::new();
        for Rested { server, .. } in &servers {
            lengths.push(eventually("an answer", || request(server, 0)).await?);
        }
        let informerd = position(&servers, Kind::Informerd).context("informerd is missing")?;
        let row = Row {
            form,
            query,
            bytes: lengths[informerd] as f64,
            targets: Targets {
                less_than_apiserver: Some(Targets::LESS),
                of_nginx: Some(1.25),
            },
        };
        let timed = async |server: &Server, turn| request(server, turn).await.map(drop);
        report.add_request(
            row.measure(fixture, &servers, options.rounds, timed)
                .await?,
        );
    }
    Ok(())
}

/// nginx, and instances that cache no pods.
async fn forwarders(
    fixture: &Fixture,
    nginx: Option<&Nginx>,
    options: &RequestOptions,
) -> Result<(Vec<Rested>, Vec<Informerd>)> {
    let nginx = nginx.map(|it| fixture.server(Kind::Nginx, it.url(), vec![it.pid()]));
    let (mut servers, mut running) = (Vec::from_iter(nginx), Vec::new());
    let baseline = options.baseline.clone().map(|it| (Kind::Baseline, it));
    for (kind, binary) in baseline
        .into_iter()
        .chain([(Kind::Informerd, Informerd::binary()?)])
    {
        let flags = ["--resource=configmaps"];
        let instance = fixture.instance(kind, &binary, &flags).await?;
        servers.push(instance.server);
        running.push(instance.informerd);
    }
    let rested = |server| Rested { server, idle: 0.0 };
    Ok((servers.into_iter().map(rested).collect(), running))
}

impl Read {
    /// Reads the `pods` at `path`, and returns how many bytes that took.
    async fn send(self, server: &Server, path: &str, pods: usize) -> Result<usize> {
        let mut received = Received::default();
        match self {
            Self::Paged => {
                let mut token = String::new();
                loop {
                    let page = server.fetch(&format!("{path}?limit=500{token}")).await?;
                    received.add(&page);
                    match continue_token(&page) {
                        Some(next) => token = format!("&continue={next}"),
                        None => break,
                    }
                }
            }
            Self::KeptFields => {
                let path = format!("{path}?keepFields=metadata.labels,spec.nodeName,status.phase");
                received.add(&server.fetch(&path).await?);
            }
            Self::WebSocket => {
                let socket = server.websocket(&format!("{path}?watch=true")).await?;
                let mut events = socket.take(pods);
                while let Some(event) = events.try_next().await? {
                    received.add(&event.into_data());
                }
            }
            Self::Forwarded => received.add(&server.fetch_forwarded(path).await?),
        }
        let (kind, found) = (server.kind, received.pods);
        ensure!(found == pods, "{kind:?} {path}: {found} pods, not {pods}");
        Ok(received.bytes)
    }
}

#[derive(Default)]
struct Received {
    bytes: usize,
    pods: usize,
}

impl Received {
    fn add(&mut self, json: &[u8]) {
        self.bytes += json.len();
        self.pods += memmem::find_iter(json, r#""nodeName":""#).count();
    }
}

fn continue_token(page: &[u8]) -> Option<&str> {
    let metadata = &page[..memmem::find(page, br#""items":"#)?];
    let (_, rest) = str::from_utf8(metadata)
        .ok()?
        .split_once(r#""continue":""#)?;
    rest.split('"').next()
}
