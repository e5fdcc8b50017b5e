//! The fault run: writers, readers and watchers go through informerd while faults strike at random,
//! and every answer is held against the history that a direct watch records.
//!
//! It lasts until each kind of fault has struck, and for at least `FAULT_RUN_SECONDS` (60).
//! Each run prints its random seed. `FAULT_RUN_SEED` repeats its faults and each client's choices,
//! but not how they interleave.

mod checker;
mod cluster;
mod faults;
mod history;
mod reader;
mod record;
mod writer;

pub use self::checker::Tally;
use self::{
    checker::Checker,
    cluster::Cluster,
    faults::Faults,
    reader::Reader,
    record::{Journal, Kind, Record},
    writer::Writer,
};
use crate::{
    Client, ControlPlane, Credentials, Informerd,
    faults::{FaultyRelay, Memory, SecondApiserver},
    with_timeout,
};
use anyhow::{Context, Result, bail};
use fastrand::Rng;
use std::{
    env,
    io::{self, Write},
    time::Duration,
};
use tokio::{sync::mpsc, task::JoinSet};

const MAX_STALENESS: Duration = Duration::from_secs(2);
/// A hit without a `Warning` misses no change that is older than this, whatever the fault.
const MAX_LAG: Duration = MAX_STALENESS.saturating_mul(3);
/// How far behind any other hit, or an open watch, may be. This has room for a busy machine.
const TOLERANCE: Duration = MAX_STALENESS.saturating_add(Duration::from_secs(6));
/// When a client stops waiting for an answer.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(3);

/// The account of a run in which no answer was wrong.
pub struct Outcome {
    pub faults: usize,
    pub tally: Tally,
    /// informerd's resident memory in bytes, sampled each second.
    pub resident: Vec<u64>,
}

impl Outcome {
    pub fn hit_percent(&self) -> f64 {
        100.0 * self.tally.hits as f64 / self.tally.reads.max(1) as f64
    }
}

/// Fails at the first wrong answer.
pub async fn run() -> Result<Outcome> {
    let duration = Duration::from_secs(setting("FAULT_RUN_SECONDS", 60)?);
    let seed = setting("FAULT_RUN_SEED", fastrand::u32(..).into())?;
    // The test runner would hold back `eprintln!`, and lose it if the run is killed.
    writeln!(
        io::stderr(),
        "fault run of at least {duration:?} with FAULT_RUN_SEED={seed}"
    )?;
    let outcome = run_for(duration, Rng::with_seed(seed)).await;
    outcome.with_context(|| format!("with FAULT_RUN_SEED={seed}"))
}

async fn run_for(duration: Duration, mut rng: Rng) -> Result<Outcome> {
    // Only the run compacts, so that the direct watch never loses its place.
    let builder = ControlPlane::builder().without_audit();
    let control_plane = builder.flag("--etcd-compaction-interval=0").start().await?;
    let (journal, mut records) = mpsc::unbounded_channel();
    let cluster = Cluster::prepare(control_plane.admin(), Journal(journal)).await?;
    let second = SecondApiserver::start(&control_plane).await?;
    let relay = FaultyRelay::start(second.admin.clone()).await?;

    let mut reference_watches = JoinSet::new();
    for kind in Kind::ALL {
        reference_watches.spawn(cluster.reference_watch(kind).await?);
    }
    reference_watches.spawn(cluster.clone().keep_ticking());
    let mut informerd = Informerd::builder(&control_plane)
        .kubeconfig(relay.kubeconfig(Credentials::None))
        .args([
            "--resource",
            &cluster.resources(),
            "--allow-writes",
            "--protobuf",
        ])
        .arg(format!("--max-staleness={}s", MAX_STALENESS.as_secs()))
        .arg("--history=10s")
        .start()
        .await?;
    let mut clients = start_clients(&cluster, &informerd, &mut rng);
    let mut faults = Faults {
        cluster: cluster.clone(),
        relay,
        second,
        etcd: Client::builder(control_plane.etcd_url()).build()?,
        informerd: informerd.client(),
        rng,
    };

    let mut checker = Checker::new(MAX_LAG, TOLERANCE);
    let mut memory = Vec::new();
    let injected = tokio::select! {
            count = faults.inject_for(duration) => count?,
            Err(error) = check(&mut checker, &mut records, |_| false) => return Err(error),
            Err(error) = sample(informerd.pid(), &mut memory) => return Err(error),
            Some(outcome) = clients.join_next() => {
     outcome?.context("a client failed")?;
     bail!("a client ended")
    },
            Some(outcome) = reference_watches.join_next() => {
     outcome?.context("a reference watch failed")?;
     bail!("a reference watch ended")
    },
        };

    // How long watches stay forwarded depends on the seed and the machine, so the clients go on
    // until the cache has served a fair share of the events.
    let has_enough = |it: &Checker| it.tally.cached_events * 20 > it.tally.events * 7;
    let calm = check(&mut checker, &mut records, has_enough);
    with_timeout("more events from the cache", calm).await??;

    // One more change of each type takes the true history past the last observation.
    clients.shutdown().await;
    cluster.tick().await?;
    for kind in Kind::ALL {
        cluster.signal(kind).await?;
    }
    let rest = check(&mut checker, &mut records, |checker| checker.waiting() == 0);
    with_timeout("the last verdicts", rest).await??;
    informerd.prints_log = false;
    eprintln!("the checker remembers {} things", checker.size());
    Ok(Outcome {
        faults: injected,
        tally: checker.tally,
        resident: memory,
    })
}

fn setting(name: &str, default: u64) -> Result<u64> {
    let value = env::var(name).map_or(Ok(default), |value| value.parse());
    value.with_context(|| format!("{name} must be a number"))
}

/// Starts the writers, readers and watchers, which end only with an error.
fn start_clients(cluster: &Cluster, informerd: &Informerd, rng: &mut Rng) -> JoinSet<Result<()>> {
    let reader = |rng: &mut Rng| Reader::new(cluster.clone(), informerd.client(), rng.fork());
    let mut clients = JoinSet::new();
    for direct in [true, false, false] {
        let writer = Writer {
            cluster: cluster.clone(),
            client: if direct {
                cluster.direct.clone()
            } else {
                informerd.client()
            },
            reader: (!direct).then(|| reader(rng)),
            rng: rng.fork(),
        };
        clients.spawn(writer.run());
    }
    for _ in 0..4 {
        clients.spawn(reader(rng).keep_reading());
    }
    for _ in 0..12 {
        clients.spawn(reader(rng).keep_watching());
    }
    clients
}

/// Passes records to the checker until it finds a violation, or has had them all and is `done`.
async fn check(
    checker: &mut Checker,
    records: &mut mpsc::UnboundedReceiver<Record>,
    done: impl Fn(&Checker) -> bool,
) -> Result<()> {
    while !(records.is_empty() && done(checker)) {
        checker.add(records.recv().await.context("the journal closed")?);
        if let Some((kind, violation)) = checker.violations.first() {
            bail!(
                "{:?} is broken for {kind:?}: {}",
                violation.promise,
                violation.what
            );
        }
    }
    Ok(())
}

/// Notes the resident memory each second.
async fn sample(pid: u32, samples: &mut Vec<u64>) -> Result<()> {
    loop {
        samples.push(Memory::of(pid)?.resident);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
