//! Peak resident memory under loads that would exceed `--memory-limit`, and how it falls back.

use crate::{
    cluster::until_answered,
    etcd::{self, Entry},
    report::{Figure, MB, Report, number},
    server::{Kind, Server},
};
use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, future::try_join, stream};
use informerd_tests::{ControlPlane, Informerd, User, query};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::time::{interval, sleep};

const EVICTED: &str = "doesn't fit in memory";
/// The most that resident memory may be, as a share of the limit.
const BOUND: f64 = 1.15;

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    greedy_clients(report).await?;
    growing_cache(report).await?;
    first_pages(report).await?;
    unique_labels(report).await
}

/// An informerd with a limit, in front of a control plane of its own.
struct Limited {
    informerd: Informerd,
    server: Server,
    limit: f64,
}

impl Limited {
    async fn start(plane: &ControlPlane, megabytes: u32, namespaces: &str) -> Result<Self> {
        let flags = ["--resource=configmaps", "--namespace", namespaces];
        Self::caching(plane, megabytes, &flags).await
    }

    async fn caching(plane: &ControlPlane, megabytes: u32, flags: &[&str]) -> Result<Self> {
        let mut informerd = Informerd::builder(plane)
            .for_callers(plane)?
            .args(flags)
            .arg(format!("--memory-limit={megabytes}MB"))
            .spawn()
            .await?;
        informerd.prints_log = false;
        until_answered(&informerd.client(), "/informerd/readyz").await?;
        let (url, ca) = (informerd.url().into(), plane.authority().pem());
        let token = plane.token(User::Admin);
        Ok(Self {
            server: Server::new(Kind::Informerd, url, ca, &token, vec![informerd.pid()]),
            informerd,
            limit: f64::from(megabytes) * MB,
        })
    }

    fn evictions(&self) -> usize {
        self.informerd.log().matches(EVICTED).count()
    }

    fn report_peak(&self, report: &mut Report, load: &str, note: &str) -> Result<()> {
        let peak = self.server.memory()?.peak;
        let (resident, limit) = (number(peak / MB), number(self.limit / MB));
        report.add(
            format!("{load}: peak memory, of the limit"),
            Figure::ratio(peak, self.limit).promised_at_most(BOUND),
            format!("{resident} of {limit} MB{note}"),
        );
        Ok(())
    }

    /// Reports how long resident memory takes to come within 15 MB of `before`.
    async fn report_fall(&self, report: &mut Report, before: f64) -> Result<()> {
        let began = Instant::now();
        while self.server.memory()?.now > before + 15.0 * MB && began.elapsed().as_secs() <= 90 {
            sleep(Duration::from_millis(100)).await;
        }
        let now = self.server.memory()?.now;
        report.add(
            "Afterwards, until memory is within 15 MB of its start",
            Figure::new(began.elapsed().as_secs_f64(), " s").at_most(60.0),
            format!(
                "{} MB before, {} MB after",
                number(before / MB),
                number(now / MB)
            ),
        );
        Ok(())
    }
}

fn path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}

/// A control plane whose apiserver has started with these ConfigMaps in etcd.
async fn filled(entries: impl Iterator<Item = Entry>) -> Result<ControlPlane> {
    let mut plane = ControlPlane::builder().without_audit().start().await?;
    plane.stop_apiserver();
    etcd::put(&plane, entries.map(Ok)).await?;
    plane.respawn_apiserver()?;
    // At version 0 only the apiserver's watch cache can select, and it refuses until it is full.
    let selected = "/api/v1/configmaps?resourceVersion=0&labelSelector=absent";
    until_answered(&plane.admin(), "/readyz").await?;
    until_answered(&plane.admin(), selected).await?;
    Ok(plane)
}

fn text(length: usize) -> String {
    (0..length).map(|_| fastrand::alphanumeric()).collect()
}

fn labels(count: usize, value: impl Fn(usize) -> usize) -> Value {
    Value::from_iter(
        (0..count).map(|label| (format!("label-{label}"), format!("v{}", value(label)))),
    )
}

async fn greedy_clients(report: &mut Report) -> Result<()> {
    let plane = ControlPlane::builder().without_audit().start().await?;
    let all = path("default");
    for index in 0..30 {
        let object =
            json!({"metadata": {"name": format!("n{index}")}, "data": {"value": text(1_000_000)}});
        plane.admin().create(&all, &object).await?;
    }
    let values = Vec::from_iter((0..1000).map(|value| format!("value-{value}"))).join(",");
    for (load, clients, query) in [
        (
            "300 stalled streaming lists of 1 MB objects",
            300,
            query::STREAM.to_owned(),
        ),
        (
            "300 stalled `keepFields` lists of them",
            300,
            "keepFields=data".to_owned(),
        ),
        (
            "1,000 watchers that each select 1,000 values",
            1000,
            format!("watch=true&labelSelector=app+in+({values})"),
        ),
        (
            "5,000 watchers with a connection each",
            5000,
            "watch=true&labelSelector=absent".to_owned(),
        ),
    ] {
        let instance = Limited::start(&plane, 128, "default").await?;
        instance.server.warm(&format!("{all}/n0")).await?;
        let before = instance.server.memory()?.now;
        let open = async |_| {
            let client = instance.server.reconnected(false);
            client.open_unless_refused(&format!("{all}?{query}")).await
        };
        let mut answers = stream::iter(0..clients).map(&open).buffer_unordered(100);
        let mut unread = Vec::new();
        while let Some(answer) = answers.next().await {
            unread.extend(answer?);
        }
        instance.server.warm(&all).await?;
        ensure!(instance.evictions() == 0, "the cache was evicted");
        let note = format!(". {} were answered and the rest were refused", unread.len());
        instance.report_peak(report, load, &note)?;
        drop(unread);
        instance.report_fall(report, before).await?;
    }
    Ok(())
}

/// The peak comes just before the eviction, when the objects fill the caches' whole budget.
async fn growing_cache(report: &mut Report) -> Result<()> {
    let plane = ControlPlane::builder().without_audit().start().await?;
    let instance = Limited::start(&plane, 128, "default").await?;
    let entry = |index| Entry::config_map("default", index, json!({}), &text(1_000_000));
    for index in 0..128 {
        etcd::put(&plane, [Ok(entry(index))].into_iter()).await?;
    }
    instance.informerd.logged(&[EVICTED]).await?;
    let load = "A cache that grows by objects of 1 MB until it is evicted";
    instance.report_peak(report, load, "")
}

/// Each namespace has a cache of its own, as each of 300 types would.
pub(super) async fn many_caches(report: &mut Report) -> Result<()> {
    let namespaces = Vec::from_iter((0..300).map(|index| format!("team-{index}")));
    let shared = text(2800);
    let entry = |index: usize| {
        let value = format!("{shared}{}", text(200));
        Entry::config_map(&namespaces[index % 300], index % 6000, json!({}), &value)
    };
    let plane = filled((0..6000).map(entry)).await?;
    let mut instances = Vec::new();
    // The peak is highest at a limit that leaves just enough history to train the dictionaries.
    for limit in [128, 256, 288] {
        instances.push(Limited::start(&plane, limit, &namespaces.join(",")).await?);
    }
    for round in 0..10 {
        let updates = round * 12_000..(round + 1) * 12_000;
        etcd::put(&plane, updates.map(entry).map(Ok)).await?;
        for instance in &instances {
            let strict = instance.server.with_header("cache-control", "no-cache");
            strict.warm(&path(&namespaces[299])).await?;
        }
    }
    for instance in instances {
        ensure!(instance.evictions() == 0, "a cache was evicted");
        let load = "300 caches of 20 objects of 3 KB, with 400 writes each";
        instance.report_peak(report, load, ". No cache was evicted")?;
    }
    Ok(())
}

pub(super) async fn many_types(report: &mut Report) -> Result<()> {
    const GROUP: &str = "bench.example.com";
    let plane = ControlPlane::builder().without_audit().start().await?;
    let (admin, shared) = (plane.admin(), text(2800));
    let path = |kind: usize| format!("/apis/{GROUP}/v1/things{kind}");
    let entry = |index: usize| {
        let (kind, name) = (index % 300, format!("thing-{}", index % 6000));
        let object = json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": format!("Thing{kind}"),
            "metadata": {"name": name, "uid": name, "creationTimestamp": "2025-01-01T00:00:00Z"},
            "spec": {"value": format!("{shared}{}", text(200))},
        });
        let key = format!("/registry/{GROUP}/things{kind}/{name}");
        Ok(Entry::new(key.as_bytes(), object.to_string().as_bytes()))
    };
    etcd::put(&plane, (0..6000).map(entry)).await?;
    let names = Vec::from_iter((0..300).map(|kind| format!("things{kind}.{GROUP}")));
    for (kind, name) in names.iter().enumerate() {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({"metadata": {"name": name}, "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"plural": format!("things{kind}"), "kind": format!("Thing{kind}")},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        }});
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        admin.create(crds, &crd).await?;
    }
    for kind in 0..300 {
        until_answered(&admin, &path(kind)).await?;
    }
    let instance = Limited::caching(&plane, 128, &["--resource", &names.join(",")]).await?;
    etcd::put(&plane, (0..120_000).map(entry)).await?;
    let strict = instance.server.with_header("cache-control", "no-cache");
    let catch_up = async |kind| strict.warm(&path(kind)).await.map(drop);
    let caught_up = stream::iter(0..300).map(&catch_up).buffer_unordered(50);
    caught_up.try_collect::<()>().await?;
    ensure!(instance.evictions() == 0, "a cache was evicted");
    let load = "300 custom types of 20 objects of 3 KB, with a burst of 400 writes each";
    instance.report_peak(report, load, ". No cache was evicted")
}

async fn first_pages(report: &mut Report) -> Result<()> {
    let entry = |index: usize| {
        let labels = labels(8, |label| index % (10 << label));
        Entry::config_map("default", index, labels, &text(20))
    };
    let plane = filled((0..50_000).map(entry)).await?;
    let instance = Limited::start(&plane, 256, "default").await?;
    let (mut ticks, page) = (
        interval(Duration::from_millis(50)),
        path("default") + "?limit=1",
    );
    for _ in 0..800 {
        ticks.tick().await;
        let first = fastrand::usize(..2000);
        let writes = (0..25).map(|step| Ok(entry(first + step * 2000)));
        try_join(etcd::put(&plane, writes), instance.server.warm(&page)).await?;
    }
    ensure!(instance.evictions() == 0, "the cache was evicted");
    let load = "50,000 objects with 8 labels, 500 writes and 20 first pages a second";
    instance.report_peak(report, load, "")
}

async fn unique_labels(report: &mut Report) -> Result<()> {
    let entry = |index| Entry::config_map("default", index, labels(10, |_| index), "");
    let plane = filled((0..100_000).map(entry)).await?;
    let instance = Limited::start(&plane, 256, "default").await?;
    let note = match instance.server.fetch(&(path("default") + "?limit=1")).await {
        Ok(_) => ". The cache fits",
        Err(_) => ". The cache was evicted",
    };
    instance.report_peak(report, "100,000 objects with 10 unique labels", note)?;

    let empty = Limited::start(&plane, 128, "kube-public").await?;
    let instance = Limited::start(&plane, 128, "default").await?;
    instance.informerd.logged(&[EVICTED]).await?;
    instance.report_peak(
        report,
        "The same objects, evicted while they are listed",
        "",
    )?;
    instance
        .report_fall(report, empty.server.memory()?.now)
        .await
}
