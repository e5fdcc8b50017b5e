//! CPU for each GET and LIST, in each form.

mod answers;
pub(super) mod query;

use self::query::Query;
use crate::{
    bed::Bed,
    load::{self, ROUNDS, Rested},
    nginx::Nginx,
    report::{Figure, Report, Request, number},
    server::{Kind, Server},
    writer,
};
use anyhow::Result;
use informerd_tests::{Informerd, accept};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Json,
    Http2,
    Table,
    Protobuf,
    Metadata,
    MetadataProtobuf,
    Gzip,
    Compact,
}

impl Form {
    const ALL: [(Self, &str); 8] = [
        (Self::Json, "JSON"),
        (Self::Http2, "JSON over HTTP/2"),
        (Self::Table, "Table"),
        (Self::Protobuf, "Protobuf"),
        (Self::Metadata, "Metadata"),
        (Self::MetadataProtobuf, "Metadata in protobuf"),
        (Self::Gzip, "JSON with gzip"),
        (Self::Compact, "JSON from --compact"),
    ];

    fn asking(self, server: &Server) -> Server {
        let server = server.reconnected(self == Self::Http2);
        match self {
            Self::Json | Self::Http2 | Self::Compact => server,
            Self::Table => server.with_header("accept", accept::TABLE),
            Self::Protobuf => server.with_header("accept", accept::PROTOBUF),
            Self::Metadata => server.with_header("accept", &accept::metadata_list(accept::JSON)),
            Self::MetadataProtobuf => {
                server.with_header("accept", &accept::metadata_list(accept::PROTOBUF))
            }
            Self::Gzip => server.with_header("accept-encoding", "gzip"),
        }
    }

    /// How many times less than the apiserver's its CPU must be, and what share of nginx's it may be.
    fn targets(self, query: &Query) -> (Option<f64>, Option<f64>) {
        match self {
            _ if query.is_get() => (Some(30.0), Some(1.2)),
            Self::Json => (None, Some(0.8)),
            Self::Http2 => (None, Some(1.0)),
            Self::Gzip | Self::Compact => (Some(4.0), None),
            _ => (None, Some(1.25)),
        }
    }
}

pub(super) async fn measure(report: &mut Report, only: &str) -> Result<()> {
    let bed = Bed::start().await?;
    let plain = bed
        .informerd(&["--resource=pods", "--protobuf", "--gzip=always"])
        .await?;
    let compact = bed.informerd(&["--resource=pods", "--compact"]).await?;
    let nginx = Nginx::start(bed.control_plane().authority()).await?;
    let static_files = bed.server(Kind::Nginx, nginx.url(), vec![nginx.pid()]);
    let queries = Query::all(&bed.pods);
    // This keeps the second cache from starting within a measurement, or from going idle.
    let protobuf = Form::Protobuf.asking(&plain.server);
    protobuf.warm(&queries[1].paths[0]).await?;
    let _watch = protobuf
        .open("/api/v1/pods?watch=true&labelSelector=absent")
        .await?;

    let servers = [
        bed.apiserver(),
        plain.server.clone(),
        static_files,
        compact.server.clone(),
    ];
    let rested = writer::cost(&bed, &servers).await?;
    let mut largest_gzip = None;
    for (form, name) in Form::ALL {
        let taking_part: &[usize] = match form {
            Form::Gzip => &[0, 1],
            Form::Compact => &[0, 3],
            _ => &[0, 1, 2],
        };
        let asking = |&index: &usize| Rested {
            server: form.asking(&servers[index]),
            ..rested[index]
        };
        let wanted = |query: &&Query| {
            (!query.is_get() || matches!(form, Form::Json | Form::Http2))
                && format!("{name}, {}", query.name).contains(only)
        };
        for query in queries.iter().filter(wanted) {
            let rested = Vec::from_iter(taking_part.iter().map(asking));
            let answers = answers::compare(query, &rested, &nginx, form == Form::Gzip).await?;
            let repeat = async |server: &Server, turn: usize| {
                answers[turn % answers.len()].repeat(server).await
            };
            let costs = load::measure(&rested, query.connections(), ROUNDS, repeat);
            let costs = writer::beside(&bed, &bed.pods, costs).await?;

            let mean = |kind| {
                answers.iter().map(|it| it.length(kind) as f64).sum::<f64>() / answers.len() as f64
            };
            if form == Form::Gzip {
                largest_gzip = Some(
                    (mean(Kind::Informerd) / mean(Kind::Apiserver))
                        .max(largest_gzip.unwrap_or(0.0)),
                );
            }
            let (least, most) = form.targets(query);
            let request = Request {
                query: query.name,
                form: name,
                bytes: mean(Kind::Informerd),
                informerd: costs[1],
                less_than_apiserver: Figure::ratio(costs[0], costs[1]).at_least(least),
                of_nginx: costs
                    .get(2)
                    .map(|nginx| Figure::ratio(costs[1], *nginx).at_most(most)),
            };
            eprintln!("  {request}");
            report.requests.push(request);
        }
    }
    if let Some(ratio) = largest_gzip {
        report.add(
            "Size of a list with gzip, against the apiserver's",
            Figure::new(ratio, "x").at_most(1.1),
            "The worst of the four",
        );
    }
    let [apiserver, informerd] = [0, 1].map(|index| rested[index].idle * 100.0);
    let note = format!(
        "In JSON and protobuf. The apiserver and etcd: {}%",
        number(apiserver)
    );
    report.add(
        "CPU for 20 writes a second, with no readers",
        Figure::new(informerd, "% of a core"),
        note,
    );
    drop((plain, compact));
    compare_modes(&bed, &queries[0], report).await
}

/// The reviews that keep the caller's decisions warm are part of the cost.
async fn compare_modes(bed: &Bed, gets: &Query, report: &mut Report) -> Result<()> {
    let plane = bed.control_plane();
    let (identity, files) = (plane.authority().server()?, plane.scratch());
    let mut shared = Informerd::builder(plane)
        .args(["--resource", "pods", "--tls-cert"])
        .arg(files.write("cert", identity.cert)?)
        .arg("--tls-key")
        .arg(files.write("key", identity.key)?)
        .start()
        .await?;
    shared.prints_log = false;
    let caller = bed.informerd(&["--resource=pods"]).await?;
    let servers = [
        caller.server.clone(),
        bed.server(Kind::Informerd, shared.url().into(), vec![shared.pid()]),
    ];
    let servers = servers.map(|server| Rested { server, idle: 0.0 });
    let get = async |server: &Server, turn: usize| {
        server
            .drain(&gets.paths[turn % gets.paths.len()])
            .await
            .map(drop)
    };
    // A small difference takes more rounds to show.
    let costs = load::measure(&servers, gets.connections(), 5 * ROUNDS, get).await?;
    report.add(
        "A GET under `--auth caller`, against shared mode",
        Figure::ratio(costs[0], costs[1]).at_most(1.15),
        "Without writes",
    );
    Ok(())
}
