//! Random writes and faults, and then each moment and each change against the apiserver's.
//! `TESTBED_SEED` varies the run.

mod changes;
mod writer;

use self::writer::{Sight, Writer};
use crate::support::{Moment, Recording, at, other_cluster};
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use informerd_tests::{
    Client, Credentials, Informerd, accept, eventually, faults::FaultFixture, same_bytes, samples,
    version, wait_for,
};
use jiff::Timestamp;
use serde_json::json;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Restart,
    /// The link is cut, and the watches resume.
    Outage,
    Relist,
    Reload,
    /// A client lists the pods of all namespaces.
    Widen,
    /// Enough is written to fill a segment.
    Rotate,
}

const FAULTS: [Fault; 14] = {
    use Fault::*;
    [
        Kill, Kill, Kill, Restart, Restart, Outage, Outage, Relist, Relist, Reload, Reload, Widen,
        Rotate, Rotate,
    ]
};

struct Run {
    fixture: Recording,
    random: Rng,
    namespaces: [String; 2],
    widgets: String,
    /// The collections that are cached throughout.
    collections: Vec<String>,
    /// Whether the configuration has the ConfigMaps of all namespaces.
    is_wide: bool,
    /// Taken while the caches were current, and before they were last seen to be.
    seen: Vec<Moment>,
    /// Taken in a fault or just before it, or of a collection that may have had no cache.
    others: Vec<Moment>,
}

#[tokio::test]
async fn each_moment_and_change_is_the_apiservers_through_every_fault() -> Result<()> {
    let seed = std::env::var("TESTBED_SEED").map_or(Ok(1), |it| it.parse())?;
    println!("TESTBED_SEED={seed}");
    let fixture = Recording::around(FaultFixture::on(other_cluster().await?).await?)?;
    let other = samples::namespace(&fixture.admin).await?;
    let namespaces = [fixture.namespace.clone(), other];
    let widgets = fixture.custom_widgets(|_| ()).await?;
    let mut run = Run {
        random: Rng::with_seed(seed),
        widgets: widgets.resource(),
        collections: Vec::new(),
        is_wide: false,
        seen: Vec::new(),
        others: Vec::new(),
        namespaces,
        fixture,
    };
    let admin = run.fixture.admin.clone();
    let mut writer = Writer::new(admin, &run.namespaces, widgets, run.random.fork()).await?;
    run.collections = writer.paths();
    let mut faults = FAULTS;
    run.random.shuffle(&mut faults);

    let mut informerd = run.start().await?;
    run.recover(&informerd.client()).await?;
    let began = Timestamp::now();
    for fault in faults {
        // A fault may take the second round with it.
        for is_safe in [true, false] {
            writer.write(6, Sight::Seen).await?;
            run.settle(&informerd.client()).await?;
            writer.settled();
            run.take_moments(is_safe).await?;
            if is_safe {
                run.recover(&informerd.client()).await?;
                writer.saved();
            }
        }
        println!("{} {fault:?}", Timestamp::now());
        informerd = run.cause(fault, informerd, &mut writer).await?;
        run.recover(&informerd.client()).await?;
        writer.settled();
    }
    let ended = Timestamp::now();
    ensure!(run.fixture.segments()?.len() >= 3, "too few rotations");

    // The last instance has only the files to go by.
    ensure!(informerd.terminate().await?.success());
    let informerd = run.start().await?;
    let client = informerd.client();
    run.recover(&client).await?;
    run.check_moments(&client).await?;
    run.check_any_times(&client, began, ended).await?;
    for collection in &writer.collections {
        let checked = changes::check(&client, collection, began, ended).await;
        checked.with_context(|| format!("the changes of {}", collection.path))?;
    }
    Ok(())
}

impl Run {
    fn configure(&self) -> Result<PathBuf> {
        let config_maps = match self.is_wide {
            true => json!("configmaps"),
            false => json!({"name": "configmaps", "namespaces": self.namespaces}),
        };
        let config = json!({"resources": [config_maps, self.widgets], "onDemand": true});
        self.fixture.scratch.write("config", config.to_string())
    }

    /// Some runs leave `--cache-dir` out, so its files may be older than the record.
    async fn start(&mut self) -> Result<Informerd> {
        let fixture = &self.fixture;
        let mut builder = fixture
            .recorded(fixture.informerd())
            .kubeconfig(fixture.relay.kubeconfig(Credentials::None))
            .args(["--record-size=12MB", "--config"])
            .arg(self.configure()?);
        if self.random.u8(..3) > 0 {
            let dir = fixture.scratch.join("caches");
            builder = builder.arg("--cache-dir").arg(dir);
        }
        builder.start().await
    }

    async fn cause(
        &mut self,
        fault: Fault,
        informerd: Informerd,
        writer: &mut Writer,
    ) -> Result<Informerd> {
        let client = informerd.client();
        match fault {
            Fault::Kill | Fault::Restart => {
                writer.write(3, Sight::Unsure).await?;
                if fault == Fault::Kill {
                    informerd.process().kill();
                    writer.killed();
                } else {
                    ensure!(informerd.terminate().await?.success());
                }
                self.write_unseen(writer).await?;
                let started = tokio::try_join!(self.start(), writer.write(8, Sight::Unsure));
                return Ok(started?.0);
            }
            Fault::Outage | Fault::Relist => {
                self.fixture.relay.network.unplug();
                self.until_all_have_failed(&client).await?;
                self.write_unseen(writer).await?;
                if fault == Fault::Relist {
                    let version = self.fixture.touch_another_type().await?;
                    self.fixture.relay.expire_before(version);
                }
                self.fixture.relay.network.mend();
                writer.write(4, Sight::Unsure).await?;
            }
            Fault::Reload => {
                self.is_wide = !self.is_wide;
                self.configure()?;
                informerd.process().signal("HUP")?;
                let reloaded = eventually("the reload", || async {
                    let all = client.get("/api/v1/configmaps").await?;
                    wait_for!(all.is_hit() == self.is_wide, "{all}");
                    Ok(())
                });
                tokio::try_join!(reloaded, writer.write(8, Sight::Unsure))?;
            }
            Fault::Widen => {
                let hit = || async { client.get("/api/v1/pods").await?.hit() };
                tokio::try_join!(eventually("a hit", hit), writer.write(8, Sight::Unsure))?;
            }
            Fault::Rotate => {
                let before = self.fixture.segments()?.pop();
                while self.fixture.segments()?.pop() == before {
                    writer.write_ballast().await?;
                    self.recover(&client).await?;
                }
            }
        }
        Ok(informerd)
    }

    /// Until a cache has noticed that its link is cut, it is current as far as it knows.
    async fn until_all_have_failed(&self, client: &Client) -> Result<()> {
        for path in &self.collections {
            let now = || async { client.get(&at(Timestamp::now(), path)).await?.code(410) };
            eventually("a gap", now).await?;
        }
        Ok(())
    }

    async fn write_unseen(&mut self, writer: &mut Writer) -> Result<()> {
        writer.write(10, Sight::Unseen).await?;
        self.take_moments(false).await
    }

    /// Waits for the caches, without a request that would have the record written sooner.
    async fn settle(&self, client: &Client) -> Result<()> {
        for path in &self.collections {
            let now = Moment::now(&self.fixture.admin, path).await?;
            now.until_cached(client).await?;
        }
        Ok(())
    }

    async fn recover(&self, client: &Client) -> Result<()> {
        self.settle(client).await?;
        for path in &self.collections {
            Moment::recorded(&self.fixture.admin, client, path).await?;
        }
        Ok(())
    }

    async fn take_moments(&mut self, is_seen: bool) -> Result<()> {
        let time = Timestamp::now();
        let all = self.collections.iter().step_by(2).map(|path| {
            let path = path.replace(&format!("/namespaces/{}", self.namespaces[0]), "");
            (path, false)
        });
        let each = self.collections.iter().map(|it| (it.clone(), is_seen));
        for (path, is_seen) in each.chain(all) {
            let form = if self.random.bool() { TABLE } else { "" };
            let path = format!("{path}{form}");
            let admin = client_for(&self.fixture.admin, &path);
            let list = admin.get(&path).await?.success()?.body;
            let moment = Moment { time, path, list };
            match is_seen {
                true => self.seen.push(moment),
                false => self.others.push(moment),
            }
        }
        Ok(())
    }

    async fn check_moments(&self, client: &Client) -> Result<()> {
        let mut answered = [0, 0];
        for (count, moments) in answered.iter_mut().zip([&self.seen, &self.others]) {
            for moment in moments {
                let client = client_for(client, &moment.path);
                *count += usize::from(moment.is_answered(&client).await?);
            }
        }
        let asked = [self.seen.len(), self.others.len()];
        println!("{answered:?} of {asked:?} moments were answered");
        ensure!(answered[0] * 10 >= asked[0] * 9, "too many were gone");
        ensure!(
            (1..asked[1]).contains(&answered[1]),
            "all or none were gone"
        );
        Ok(())
    }

    /// Amid writes and faults too, a list is the state at its own version.
    async fn check_any_times(
        &mut self,
        client: &Client,
        began: Timestamp,
        ended: Timestamp,
    ) -> Result<()> {
        let mut answered = 0;
        for _ in 0..150 {
            let time = began + began.duration_until(ended).mul_f64(self.random.f64());
            let path = self.random.choice(&self.collections).context("no path")?;
            let answer = client.get(&at(time, path)).await?;
            if answer.status != 410 {
                let version = version(&answer.json()?);
                let exact = format!("{path}?resourceVersion={version}&resourceVersionMatch=Exact");
                let then = self.fixture.admin.get(&exact).await?.success()?;
                same_bytes(&then.body, &answer.body).context(answer.request)?;
                answered += 1;
            }
        }
        ensure!(answered >= 10, "only {answered} times were answered");
        Ok(())
    }
}

/// The query by which a moment is known to be a Table.
const TABLE: &str = "?includeObject=Object";

fn client_for(client: &Client, path: &str) -> Client {
    match path.ends_with(TABLE) {
        true => client.with_header("accept", accept::TABLE),
        false => client.clone(),
    }
}
