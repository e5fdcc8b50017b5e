//! CPU for each GET and LIST, in each form.

mod answers;
pub(super) mod query;

use self::query::Query;
use crate::{
    fixture::{Fixture, Instance},
    load::{self, ROUNDS, Rested},
    nginx::Nginx,
    report::{Figure, Report, Request, number},
    server::{Kind, Server},
    writer,
};
use anyhow::{Context, Result, ensure};
use clap::Args;
use hyper::body::Incoming;
use informerd_tests::{Informerd, User, accept};
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(crate) struct RequestOptions {
    /// Measure only the requests whose names hold this, such as "JSON, GET"
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// Also send the requests to this other informerd binary, and compare the CPU of the two
    #[arg(long, value_name = "FILE", value_parser = |path: &str| std::fs::canonicalize(path))]
    pub(super) baseline: Option<PathBuf>,
    /// Compare with the baseline alone, leaving out the apiserver and nginx
    #[arg(long, requires = "baseline")]
    pub(crate) baseline_only: bool,
}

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

    /// Whether `kind` of server is measured in this form. nginx would only send other bytes.
    fn includes(self, kind: Kind) -> bool {
        kind != Kind::Nginx || !matches!(self, Self::Gzip | Self::Compact)
    }

    /// The targets for informerd's CPU: how many times less than the apiserver's, and what share of
    /// nginx's.
    fn targets(self, query: &Query) -> (Option<f64>, Option<f64>) {
        match self {
            _ if query.is_get() => (Some(30.0), Some(1.2)),
            Self::Json => (None, Some(0.7)),
            Self::Http2 => (None, Some(1.0)),
            Self::Gzip | Self::Compact => (Some(4.0), None),
            _ => (None, Some(1.25)),
        }
    }
}

/// The two instances of one binary that between them serve every form.
struct Build {
    plain: Instance,
    compact: Instance,
    /// Keeps the protobuf cache from starting within a measurement, or from going idle.
    _protobuf_watch: Incoming,
}

impl Build {
    async fn start(fixture: &Fixture, kind: Kind, binary: &Path, list: &str) -> Result<Self> {
        let flags = ["--resource=pods", "--protobuf", "--gzip=always"];
        let plain = fixture.instance(kind, binary, &flags).await?;
        let flags = ["--resource=pods", "--compact"];
        let compact = fixture.instance(kind, binary, &flags).await?;
        let protobuf = Form::Protobuf.asking(&plain.server);
        protobuf.warm(list).await?;
        let watch = "/api/v1/pods?watch=true&labelSelector=absent";
        // The load's own caller would count as a controller, whose small reads are forwarded.
        let other = format!("Bearer {}", fixture.control_plane().token(User::Admin));
        let watcher = protobuf
            .with_header("authorization", &other)
            .with_header("user-agent", "watcher");
        Ok(Self {
            plain,
            compact,
            _protobuf_watch: watcher.open(watch).await?,
        })
    }
}

pub(super) async fn measure(report: &mut Report, options: &RequestOptions) -> Result<()> {
    let fixture = Fixture::start().await?;
    let queries = Query::all(&fixture.pods);
    let list = &queries[1].paths[0];
    let mut builds = Vec::new();
    if let Some(baseline) = &options.baseline {
        builds.push(Build::start(&fixture, Kind::Baseline, baseline, list).await?);
    }
    builds.push(Build::start(&fixture, Kind::Informerd, &Informerd::binary()?, list).await?);

    // The first server's answers are the reference: the apiserver's, or else the baseline's.
    // `Some` says whether a server is the one for `Form::Compact`, or for all other forms.
    let (mut servers, mut nginx) = (Vec::new(), None);
    if !options.baseline_only {
        servers.push((fixture.apiserver(), None));
        nginx = Some(Nginx::start(fixture.control_plane().authority()).await?);
    }
    for Build { plain, compact, .. } in &builds {
        servers.push((plain.server.clone(), Some(false)));
        servers.push((compact.server.clone(), Some(true)));
    }
    if let Some(nginx) = &nginx {
        servers.push((
            fixture.server(Kind::Nginx, nginx.url(), vec![nginx.pid()]),
            None,
        ));
    }
    let (servers, compact): (Vec<_>, Vec<_>) = servers.into_iter().unzip();
    let rested = writer::cost(&fixture, &servers).await?;
    let taking_part = |form: Form| {
        let serves = |(it, compact): &(&Rested, &Option<bool>)| {
            form.includes(it.server.kind)
                && compact.is_none_or(|compact| compact == (form == Form::Compact))
        };
        let asking = |(it, _): (&Rested, _)| Rested {
            server: form.asking(&it.server),
            idle: it.idle,
        };
        Vec::from_iter(rested.iter().zip(&compact).filter(serves).map(asking))
    };

    let mut max_gzip_ratio = None;
    for (form, name) in Form::ALL {
        let wanted = |query: &&Query| {
            (!query.is_get() || matches!(form, Form::Json | Form::Http2))
                && format!("{name}, {}", query.name).contains(&options.only)
        };
        for query in queries.iter().filter(wanted) {
            let servers = taking_part(form);
            let answers =
                answers::compare(query, &servers, nginx.as_ref(), form == Form::Gzip).await?;
            let repeat = async |server: &Server, turn: usize| {
                answers[turn % answers.len()].repeat(server).await
            };
            let costs = load::measure(&servers, query.connections(), ROUNDS, repeat);
            let costs = writer::beside(&fixture, &fixture.pods, costs).await?;
            let cost = |kind| Some(costs[position(&servers, kind)?]);
            let informerd = cost(Kind::Informerd).context("informerd was not measured")?;

            let mean = |kind| {
                answers.iter().map(|it| it.length(kind) as f64).sum::<f64>() / answers.len() as f64
            };
            if form == Form::Gzip && !options.baseline_only {
                let ratio = mean(Kind::Informerd) / mean(Kind::Apiserver);
                max_gzip_ratio = Some(ratio.max(max_gzip_ratio.unwrap_or(0.0)));
            }
            let (least, most) = form.targets(query);
            let request = Request {
                query: query.name,
                form: name,
                bytes: mean(Kind::Informerd),
                informerd,
                less_than_apiserver: cost(Kind::Apiserver)
                    .map(|apiserver| Figure::ratio(apiserver, informerd).at_least(least)),
                of_nginx: cost(Kind::Nginx)
                    .map(|nginx| Figure::ratio(informerd, nginx).at_most(most)),
                of_baseline: cost(Kind::Baseline)
                    .map(|baseline| Figure::of_baseline(informerd, baseline)),
            };
            eprintln!("  {request}");
            report.requests.push(request);
        }
    }
    if let Some(ratio) = max_gzip_ratio {
        report.add(
            "Size of a list with gzip, against the apiserver's",
            Figure::new(ratio, "x").at_most(1.1),
            "The worst of the four",
        );
    }
    report_cost_of_writes(&taking_part(Form::Json), report)?;
    if options.baseline_only {
        ensure!(
            !report.requests.is_empty(),
            "no request's name holds {:?}",
            options.only
        );
        return Ok(());
    }
    drop(builds);
    compare_modes(&fixture, &queries[0], report).await
}

fn position(servers: &[Rested], kind: Kind) -> Option<usize> {
    servers.iter().position(|it| it.server.kind == kind)
}

fn report_cost_of_writes(servers: &[Rested], report: &mut Report) -> Result<()> {
    let percent = |kind| Some(servers[position(servers, kind)?].idle * 100.0);
    let mut note = "In JSON and protobuf".to_owned();
    for (kind, name) in [
        (Kind::Apiserver, "The apiserver and etcd"),
        (Kind::Baseline, "The baseline"),
    ] {
        if let Some(percent) = percent(kind) {
            note += &format!(". {name}: {}%", number(percent));
        }
    }
    let informerd = percent(Kind::Informerd).context("informerd was not measured")?;
    report.add(
        "CPU for 20 writes a second, with no readers",
        Figure::new(informerd, "% of a core"),
        note,
    );
    Ok(())
}

/// The reviews that keep the caller's decisions warm are part of the cost.
async fn compare_modes(fixture: &Fixture, gets: &Query, report: &mut Report) -> Result<()> {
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
