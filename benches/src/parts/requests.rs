//! CPU for each GET and LIST, in each form.

mod answers;
mod form;
mod modes;
mod options;
mod others;
pub(super) mod query;
mod row;

pub(crate) use self::options::RequestOptions;

use self::{
    form::{Form, Shape, Way},
    query::Query,
    row::{Row, position},
};
use crate::{
    fixture::{Fixture, Instance},
    load::Rested,
    nginx::Nginx,
    report::{Figure, Report, number},
    server::{Kind, Server},
    writer,
};
use anyhow::{Context, Result, ensure};
use hyper::body::Incoming;
use informerd_tests::{Informerd, User};
use std::path::Path;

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
        let protobuf = Form(Shape::Protobuf, Way::Plain).asking(&plain.server);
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
    // `Some` says whether a server is the one for `Way::Compact`, or for all other forms.
    let (mut servers, mut nginx) = (Vec::new(), None);
    if !options.baseline_only {
        servers.push((fixture.apiserver(), None));
        nginx = Some(Nginx::start(fixture.control_plane()).await?);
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
                && compact.is_none_or(|compact| compact == (form.1 == Way::Compact))
        };
        let asking = |(it, _): (&Rested, _)| Rested {
            server: form.asking(&it.server),
            idle: it.idle,
        };
        Vec::from_iter(rested.iter().zip(&compact).filter(serves).map(asking))
    };

    let mut max_gzip_ratio = None;
    for (form, name) in Form::ALL {
        let wanted = |query: &&Query| form.suits(query) && options.wants(name, query.name);
        for query in queries.iter().filter(wanted) {
            let (servers, is_gzip) = (taking_part(form), form.1 == Way::Gzip);
            let answers = answers::compare(query, &servers, nginx.as_ref(), is_gzip).await?;
            let repeat = async |server: &Server, turn: usize| {
                let answer = &answers[turn % answers.len()];
                match form.1 {
                    Way::NewConnection => answer.repeat(&form.asking(server)).await,
                    _ => answer.repeat(server).await,
                }
            };
            let mean = |kind| {
                answers.iter().map(|it| it.length(kind) as f64).sum::<f64>() / answers.len() as f64
            };
            if is_gzip && !options.baseline_only {
                let ratio = mean(Kind::Informerd) / mean(Kind::Apiserver);
                max_gzip_ratio = Some(ratio.max(max_gzip_ratio.unwrap_or(0.0)));
            }
            let row = Row {
                form: name,
                query,
                bytes: mean(Kind::Informerd),
                targets: form.targets(query),
            };
            report.add_request(
                row.measure(&fixture, &servers, options.rounds, repeat)
                    .await?,
            );
        }
    }
    let mut in_json = taking_part(Form(Shape::Json, Way::Plain));
    in_json.retain(|it| it.server.kind != Kind::Nginx);
    others::measure(&fixture, &in_json, nginx.as_ref(), options, report).await?;
    if let Some(ratio) = max_gzip_ratio {
        report.add(
            "Size of a list with gzip, against the apiserver's",
            Figure::new(ratio, "x").at_most(1.1),
            "The worst of those above",
        );
    }
    report_cost_of_writes(&in_json, report)?;
    drop(builds);
    if !options.baseline_only && options.wants("JSON", queries[0].name) {
        modes::compare(&fixture, &queries[0], options.rounds, report).await?;
    }
    ensure!(
        !report.requests.is_empty(),
        "no request's name holds any of {:?}",
        options.only
    );
    Ok(())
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
