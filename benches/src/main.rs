//! Measures informerd, kube-apiserver and nginx side by side, and prints the tables in Markdown.
//! Run it with `scripts/bench`. It exits with 1 if informerd misses a target, and 2 if it can't
//! measure.

mod answers;
mod cluster;
mod load;
mod nginx;
mod pod;
mod query;
mod report;
mod server;
mod usage;

use crate::{
    answers::Answer,
    cluster::Cluster,
    load::Cost,
    nginx::Nginx,
    pod::Pod,
    query::Query,
    report::{CpuRow, Report},
    server::{Kind, Server},
    usage::Memory,
};
use anyhow::{Result, ensure};
use informerd_tests::{
    Client, ControlPlane, Informerd, Scratch, User,
    rbac::{self, Account, Grant},
};
use std::{env, process::ExitCode, time::Instant};

const PODS: usize = 10_000;

// One thread, so that the load never takes more than one core from the servers.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run().await {
        Ok(report) => {
            print!("{report}");
            ExitCode::from(u8::from(!report.misses().is_empty()))
        }
        Err(error) => {
            eprintln!("The benchmark failed: {error:?}");
            ExitCode::from(2)
        }
    }
}

async fn run() -> Result<Report> {
    ensure!(env::args().len() == 1, "it takes no arguments");
    ensure!(cfg!(target_os = "linux"), "it needs Linux's /proc");
    let binary = Informerd::binary()?;
    ensure!(binary.is_file(), "there is no {}", binary.display());

    let pods: Vec<_> = (0..PODS).map(|index| Pod::new(index, PODS)).collect();
    eprintln!("Starting the control plane");
    let cluster = Cluster::start(&pods).await?;
    let control_plane = &cluster.control_plane;
    let apiserver_pid = control_plane.apiserver().pid();
    let apiserver_synced = Memory::of(apiserver_pid)?;

    eprintln!("Starting {}", binary.display());
    let dir = Scratch::new()?;
    let started = Instant::now();
    let informerd = start_informerd(control_plane, &dir).await?;
    let sync_time = started.elapsed();
    let informerd_synced = Memory::of(informerd.pid())?;

    let nginx = Nginx::start(control_plane.authority()).await?;
    let token = control_plane.token(User::Admin);
    let server = |kind, client: Client, pids| Server::new(kind, &client.with_token(&token), pids);
    let upstream = vec![apiserver_pid, control_plane.etcd().pid()];
    let servers = [
        server(Kind::Apiserver, control_plane.anonymous(), upstream),
        server(Kind::Informerd, informerd.client(), vec![informerd.pid()]),
        server(Kind::Nginx, nginx.client(), vec![nginx.pid()]),
    ];

    eprintln!("Comparing the answers");
    let queries = Query::all(&pods);
    let mut answers = Vec::new();
    for query in &queries {
        answers.push(answers::compare(query, &servers, &nginx).await?);
    }
    let pods_json = answers::all_pods(&servers[0]).await?;

    eprintln!("Measuring idle CPU");
    let idle = load::idle(&servers).await?;
    let mut rows = Vec::new();
    for (query, answers) in queries.iter().zip(&answers) {
        eprintln!("Measuring {}", query.name);
        rows.push(CpuRow {
            name: query.name,
            bytes: answers.iter().map(|answer| answer.bytes).sum::<usize>() / answers.len(),
            costs: load::measure(&servers, idle, answers, query.connections, load::ROUNDS).await?,
        });
    }

    let memory = [Memory::of(informerd.pid())?, Memory::of(apiserver_pid)?];

    eprintln!("Measuring --auth caller");
    let by_mode = compare_modes(control_plane, &informerd, &answers[0]).await?;

    Ok(Report {
        by_mode,
        machine: usage::machine()?,
        rows,
        idle,
        pods: pods_json,
        sync_time,
        informerd: [informerd_synced, memory[0]],
        apiserver: [apiserver_synced, memory[1]],
    })
}

async fn start_informerd(control_plane: &ControlPlane, dir: &Scratch) -> Result<Informerd> {
    let identity = control_plane.authority().server()?;
    let informerd = Informerd::builder(control_plane)
        .args(["--resource", "pods"])
        .arg("--tls-cert")
        .arg(dir.write("cert", identity.cert)?)
        .arg("--tls-key")
        .arg(dir.write("key", identity.key)?)
        .start()
        .await?;
    let url = informerd.url();
    ensure!(url.starts_with("https://"), "{url} is not TLS");
    Ok(informerd)
}

/// What the same GETs cost in shared and in caller mode, with a service account's token. The caller
/// may read every pod, and the reviews that keep its decisions warm are part of the cost.
async fn compare_modes(
    control_plane: &ControlPlane,
    shared: &Informerd,
    answers: &[Answer],
) -> Result<[Cost; 2]> {
    let admin = control_plane.admin();
    let account = Account::new(&admin, "default").await?;
    Grant::new(
        &admin,
        &account.user,
        None,
        rbac::rule(&["get", "list"], &["pods"]),
    )
    .await?;
    let builder = Informerd::builder(control_plane).for_callers(control_plane)?;
    let caller = builder.args(["--resource", "pods"]).start().await?;
    let servers = [shared, &caller].map(|it| {
        Server::new(
            Kind::Informerd,
            &it.client().with_token(&account.token),
            vec![it.pid()],
        )
    });
    // A small difference takes more rounds to show.
    load::measure(&servers, [0.0; 2], answers, 4, 5 * load::ROUNDS).await
}
