//! Instances in front of the mock, and the changes that fill their record.

use crate::{
    cluster::until_answered,
    fixture::{ALL_PODS, Fixture},
    mock::{Mock, Update},
    pod::PER_NODE,
    server::{Kind, Server},
};
use anyhow::{Result, ensure};
use informerd_tests::{Informerd, InformerdBuilder, Scratch, eventually, mask, wait_for};
use jiff::Timestamp;
use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};
use tokio::time::interval;

pub(super) const EVENTS_PER_SECOND: usize = 1000;
/// So few events at once leave the recorder no reason to fall behind.
const BURST: usize = 2000;

pub(super) struct Run {
    pub(super) fixture: Fixture,
    pub(super) mock: Mock,
    /// Times between two bursts, each with the mock's revision then.
    pub(super) moments: Vec<(Timestamp, usize)>,
    listed: usize,
    scratch: Scratch,
}

pub(super) struct Instance {
    pub(super) informerd: Informerd,
    pub(super) server: Server,
}

pub(super) fn at(time: Timestamp, path: &str) -> String {
    format!("/informerd/at/{time}{path}")
}

impl Run {
    pub(super) async fn new(pods: usize) -> Result<Self> {
        let fixture = Fixture::with_pods(pods).await?;
        let mock = Mock::start(
            fixture.control_plane(),
            pods,
            pods / PER_NODE,
            Update::Restart,
        );
        let mock = mock.await?;
        Ok(Self {
            listed: mock.revision(),
            moments: Vec::new(),
            scratch: Scratch::new()?,
            fixture,
            mock,
        })
    }

    pub(super) fn changes(&self) -> usize {
        self.mock.revision() - self.listed
    }

    /// It answers over TLS, as the apiserver does.
    pub(super) fn plain(&self) -> Result<InformerdBuilder> {
        let plane = self.fixture.control_plane();
        let identity = plane.authority().server()?;
        Ok(Informerd::builder(plane)
            .kubeconfig(self.mock.kubeconfig(plane))
            .args(["--resource=pods", "--tls-cert"])
            .arg(self.scratch.write("cert", identity.cert)?)
            .arg("--tls-key")
            .arg(self.scratch.write("key", identity.key)?))
    }

    pub(super) fn recording(&self) -> Result<InformerdBuilder> {
        Ok(self
            .plain()?
            .arg("--record")
            .arg(self.scratch.join("record")))
    }

    pub(super) async fn spawn(&self, builder: InformerdBuilder) -> Result<Instance> {
        let mut informerd = builder.spawn().await?;
        informerd.prints_log = false;
        let (url, pids) = (informerd.url().into(), vec![informerd.pid()]);
        let server = self.fixture.server(Kind::Informerd, url, pids);
        Ok(Instance { informerd, server })
    }

    /// Starts an instance that records, and returns the seconds until it answers for the past. Its
    /// history in memory is small, or that would be all that is seen to grow.
    pub(super) async fn restart(&self) -> Result<(Instance, f64)> {
        let builder = self.recording()?.arg("--history-size=4MB");
        let began = Instant::now();
        let instance = self.spawn(builder).await?;
        let (time, _) = self.moments[0];
        instance.server.fetch(&at(time, "/version")).await?;
        let seconds = began.elapsed().as_secs_f64();
        self.until_recorded(&instance).await?;
        Ok((instance, seconds))
    }

    pub(super) async fn until_cached(&self, instance: &Instance) -> Result<()> {
        until_answered(&instance.informerd.client(), "/informerd/readyz").await?;
        let (path, revision) = (format!("{ALL_PODS}?limit=1"), self.mock.revision());
        eventually("the cache to catch up", || async {
            let page = instance.server.fetch(&path).await?;
            wait_for!(mask::list_version(&page) == Some(&revision.to_string()));
            Ok(())
        })
        .await
    }

    /// Returns a time at which the record has all events so far.
    pub(super) async fn until_recorded(&self, instance: &Instance) -> Result<Timestamp> {
        self.until_cached(instance).await?;
        eventually("the record to catch up", || async {
            let time = Timestamp::now();
            instance.server.fetch(&at(time, "/version")).await?;
            Ok(time)
        })
        .await
    }

    pub(super) async fn note_moment(&mut self, instance: &Instance) -> Result<()> {
        let time = self.until_recorded(instance).await?;
        self.moments.push((time, self.mock.revision()));
        Ok(())
    }

    pub(super) async fn write_steadily(&self, count: usize) {
        let mut ticks = interval(Duration::from_secs(1) / EVENTS_PER_SECOND as u32);
        for _ in 0..count {
            ticks.tick().await;
            self.mock.write(1);
        }
    }

    /// Writes as fast as they are recorded, until there have been that many `changes`.
    pub(super) async fn fill(&mut self, instance: &Instance, changes: usize) -> Result<()> {
        while self.changes() < changes {
            self.mock
                .write(BURST.min(changes / 10).min(changes - self.changes()));
            self.note_moment(instance).await?;
        }
        let log = instance.informerd.log();
        ensure!(!log.contains("gap"), "the record lacks changes:\n{log}");
        Ok(())
    }

    /// The size of all the record's files.
    pub(super) fn bytes(&self) -> Result<u64> {
        size(&self.scratch.join("record"))
    }
}

fn size(path: &Path) -> Result<u64> {
    match path.is_dir() {
        true => fs::read_dir(path)?.map(|it| size(&it?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}
