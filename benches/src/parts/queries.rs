//! `sortBy` and `countBy` on a large cluster, against kubectl with jq.

use super::stalls;
use crate::{
    etcd,
    fixture::{ALL_PODS, Fixture, PODS},
    load,
    pod::PER_NODE,
    report::{Figure, Report, number},
    server::Server,
};
use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use futures_util::future::try_join_all;
use informerd_tests::{Credentials, array, query, tool, unique};
use serde_json::{Value, json};
use std::{
    collections::{HashMap, hash_map::Entry},
    fs::File,
    path::PathBuf,
    time::{Duration, Instant},
};
use tokio::process::Command;

/// The large cluster has this many copies of the small one.
pub(super) const COPIES: u8 = 10;
/// A scan's time is linear at best, so a bound of exactly [`COPIES`] would be missed every other run.
const MAX_GROWTH: f64 = 1.2 * COPIES as f64;

#[derive(clap::Args)]
pub(crate) struct QueryOptions {
    /// The pods of the smaller cluster in the parts `queries` and `triage`. The larger has ten times as many
    #[arg(long, default_value_t = PODS, value_parser = pod_count())]
    pub(super) query_pods: usize,
}

/// Fewer pods would not fill one node.
pub(super) fn pod_count() -> RangedU64ValueParser<usize> {
    (PER_NODE as u64..=PODS as u64).into()
}

/// One question, for informerd and for jq.
struct Question {
    name: &'static str,
    parameters: &'static [(&'static str, &'static str)],
    jq: &'static str,
}

const TOP_TEN: &str = "[.items[] | {pod: [.metadata.namespace, .metadata.name], \
    restarts: ([.status.containerStatuses[].restartCount] | max)}] \
    | sort_by(-.restarts) | .[:10] | map(.pod)";

const QUESTIONS: [Question; 3] = [
    Question {
        name: "The ten most restarted pods, by a column",
        parameters: &[("sortBy", "-column:Restarts"), ("limit", "10")],
        jq: TOP_TEN,
    },
    Question {
        name: "The ten most restarted pods, by a path",
        parameters: &[
            ("sortBy", "-status.containerStatuses[*].restartCount"),
            ("limit", "10"),
        ],
        jq: TOP_TEN,
    },
    Question {
        name: "The pods on each node",
        parameters: &[("countBy", "spec.nodeName")],
        jq: "[.items[].spec.nodeName] | group_by(.) | map({value: .[0], count: length}) \
            | sort_by(-.count)",
    },
];

impl Question {
    fn path(&self) -> String {
        let with = |path: String, &(name, value)| query::with(&path, name, value);
        self.parameters.iter().fold(ALL_PODS.to_owned(), with)
    }

    /// informerd's answer, in the form of jq's.
    async fn answer(&self, server: &Server) -> Result<Value> {
        let answer: Value = serde_json::from_slice(&server.fetch(&self.path()).await?)?;
        let pod = |it: &Value| json!([it["metadata"]["namespace"], it["metadata"]["name"]]);
        Ok(match answer.get("counts") {
            Some(counts) => counts.clone(),
            None => array(&answer["items"])?.iter().map(pod).collect(),
        })
    }
}

/// An answer to a question, and the milliseconds that it took.
struct Answer {
    value: Value,
    time: f64,
}

pub(super) async fn measure(report: &mut Report, options: &QueryOptions) -> Result<()> {
    let [few, many] = [1, COPIES].map(|it| number(options.query_pods as f64 * f64::from(it)));
    let mut fixture = Fixture::with_pods(options.query_pods).await?;
    restart_some(&fixture).await?;
    let small = ask(&fixture.informerd(&["--resource=pods"]).await?.server).await?;
    let list = List::fetch(&fixture, "get pods -A -o json").await?;
    list.compare(&small, &few, report).await?;

    let originals = etcd::pods(fixture.control_plane()).await?;
    etcd::copy_pods(&mut fixture.cluster, &originals, 1..COPIES).await?;
    let instance = fixture.informerd(&["--resource=pods"]).await?;
    let large = ask(&instance.server).await?;
    for ((question, small), large) in QUESTIONS.iter().zip(&small).zip(&large) {
        report.add(
            format!("{}, of {many}", question.name),
            Figure::new(large.time, " ms").at_most(1000.0),
            "Asked for the first time",
        );
        report.add(
            format!("Against {few} pods"),
            Figure::ratio(large.time, small.time).at_most(MAX_GROWTH),
            format!("{} ms", number(small.time)),
        );
    }

    let deadline = Instant::now() + Duration::from_secs(10);
    let queries = try_join_all(QUESTIONS.iter().map(async |question| {
        while Instant::now() < deadline {
            instance.server.drain(&question.path()).await?;
        }
        anyhow::Ok(())
    }));
    let paths = Vec::from_iter(fixture.pods.iter().map(|it| it.path()));
    let name = format!("3 queries on {many} pods");
    stalls::gets_beside(&instance.server, paths, queries, &name, report).await?;
    drop(instance);

    // With `-o json`, kubectl takes about 200 KB of memory for each pod. `--raw` only copies the
    // bytes, which makes it the faster rival too.
    let list = List::fetch(&fixture, "get --raw /api/v1/pods").await?;
    // jq needs the memory.
    fixture.control_plane().stop_apiserver();
    list.compare(&large, &many, report).await
}

/// Gives twenty pods restarts, so that the top ten are not just the first ten.
async fn restart_some(fixture: &Fixture) -> Result<()> {
    let admin = fixture.control_plane().admin();
    for (index, pod) in fixture
        .pods
        .iter()
        .step_by(fixture.pods.len() / 20)
        .enumerate()
    {
        let mut status = pod.status();
        status["status"]["containerStatuses"][0]["restartCount"] = index.into();
        admin
            .patch(&format!("{}/status", pod.path()), &status)
            .await?;
    }
    Ok(())
}

/// Asks each question once, since informerd would remember what it has read.
async fn ask(server: &Server) -> Result<Vec<Answer>> {
    server.warm(&format!("{ALL_PODS}?limit=1")).await?;
    let mut answers = Vec::new();
    for question in &QUESTIONS {
        let started = Instant::now();
        let value = question.answer(server).await?;
        let time = started.elapsed().as_secs_f64() * 1e3;
        answers.push(Answer { value, time });
    }
    Ok(answers)
}

/// A file with all pods, as kubectl got them from the apiserver. It serves every question.
struct List {
    file: PathBuf,
    arguments: &'static str,
    /// kubectl's milliseconds.
    time: f64,
}

impl List {
    async fn fetch(fixture: &Fixture, arguments: &'static str) -> Result<Self> {
        let plane = fixture.control_plane();
        let scratch = |name| plane.scratch().join(unique(name));
        let (kubeconfig, file) = (scratch("kubeconfig"), scratch("pods"));
        let credentials = Credentials::Token(fixture.token.clone());
        plane.kubeconfig(credentials).write(&kubeconfig)?;
        let mut kubectl = Command::new(tool("kubectl")?);
        kubectl
            .args(arguments.split(' '))
            .env("KUBECONFIG", kubeconfig)
            .env("KUBECACHEDIR", scratch("cache"))
            .stdout(File::create(&file)?);
        let run = async {
            let status = kubectl.status().await?;
            ensure!(status.success(), "kubectl ended with {status}");
            Ok(())
        };
        let time = load::timed(run).await?;
        Ok(Self {
            file,
            arguments,
            time,
        })
    }

    /// Requires that jq gives the same answers, and reports how much longer it took with kubectl.
    async fn compare(&self, answers: &[Answer], pods: &str, report: &mut Report) -> Result<()> {
        let mut by_jq = HashMap::new();
        for (question, answer) in QUESTIONS.iter().zip(answers) {
            let jq = match by_jq.entry(question.jq) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.jq(question.jq).await?),
            };
            ensure!(
                answer.value == jq.value,
                "{} is not jq's {}",
                answer.value,
                jq.value
            );
            let [kubectl_seconds, jq_seconds] = [self.time, jq.time].map(|it| number(it / 1e3));
            report.add(
                format!(
                    "{}, of {pods}: less time than kubectl and then jq",
                    question.name
                ),
                Figure::ratio(self.time + jq.time, answer.time).at_least(30.0),
                format!(
                    "`kubectl {}`: {kubectl_seconds} s. jq: {jq_seconds} s",
                    self.arguments
                ),
            );
        }
        Ok(())
    }

    async fn jq(&self, program: &str) -> Result<Answer> {
        let (mut jq, started) = (Command::new(tool("jq")?), Instant::now());
        let output = jq.arg(program).arg(&self.file).output().await?;
        let time = started.elapsed().as_secs_f64() * 1e3;
        let value =
            serde_json::from_slice(&output.stdout).with_context(|| format!("jq: {output:?}"))?;
        Ok(Answer { value, time })
    }
}
