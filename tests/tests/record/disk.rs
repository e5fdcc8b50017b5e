//! A disk that is full, hangs or damages files costs a gap and a log line, and nothing else.

use crate::support::{Lines, Moment, Recording, at, gaps, is_in_a_gap, items};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, Informerd, InformerdBuilder, eventually, wait_for};
use jiff::Timestamp;
use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};

async fn until_problem_is(client: &Client, expected: bool) -> Result<()> {
    eventually("status to say how the disk is", || async {
        let record = &client.read("/informerd/status").await?["record"];
        wait_for!(record["problem"].is_string() == expected, "{record}");
        Ok(())
    })
    .await
}

/// Starts an instance whose record is on a file system of 4 MB, and returns the way into that.
async fn start_on_a_small_disk(fixture: &Recording) -> Result<(Informerd, Client, PathBuf)> {
    fs::create_dir(fixture.dir())?;
    let script = format!(
        "#!/bin/sh\nexec unshare -rm sh -c 'mount -t tmpfs -o size=4m tmpfs \"$0\" && exec \"$@\"' '{}' '{}' \"$@\"\n",
        fixture.dir().display(),
        Informerd::binary()?.display(),
    );
    let script = fixture.scratch.write("informerd", script)?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o700))?;
    let (informerd, client) = fixture.run(fixture.recording("cm").binary(script)).await?;
    let inside = format!("/proc/{}/root{}", informerd.pid(), fixture.dir().display());
    Ok((informerd, client, inside.into()))
}

#[tokio::test]
async fn a_full_disk_is_a_gap_until_there_is_room() -> Result<()> {
    let fixture = Recording::new().await?;
    let (informerd, client, disk) = start_on_a_small_disk(&fixture).await?;
    fixture.add("before").await?;
    let before = fixture.moment(&client).await?;
    ensure!(fs::write(disk.join("filler"), vec![1; 5 << 20]).is_err());
    fixture.add("during").await?;
    fixture.scramble("during", 300_000).await?;
    informerd.logged(&["--record", "gap", "full"]).await?;
    until_problem_is(&client, true).await?;

    fixture.settle(&client).await?;
    let during = Moment::now(&fixture.admin, &fixture.path).await?;
    before.check(&client).await?;
    ensure!(!during.is_answered(&client).await?);
    let answer = fixture.changes(&client, "&name=before").await?;
    ensure!(items(&answer) == ["ADDED before"] && is_in_a_gap(&answer, during.time)?);

    fs::remove_file(disk.join("filler"))?;
    fixture.moment(&client).await?;
    until_problem_is(&client, false).await?;
    before.check(&client).await?;
    let answer = fixture.changes(&client, "").await?;
    ensure!(items(&answer)[0].ends_with("during late") && is_in_a_gap(&answer, during.time)?);
    Ok(())
}

/// The disk hangs while the returned file exists.
fn on_a_disk_that_may_hang(fixture: &Recording) -> Result<(InformerdBuilder, PathBuf)> {
    let source = fixture.scratch.write("hang.c", include_str!("hang.c"))?;
    let [library, flag] = ["hang.so", "hang"].map(|it| fixture.scratch.join(it));
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o"])
        .arg(&library)
        .arg(source);
    ensure!(cc.status()?.success(), "{cc:?} failed");
    let builder = fixture.recording("cm").env("LD_PRELOAD", library);
    Ok((builder.env("HANG", &flag), flag))
}

async fn hang(flag: &Path) -> Result<()> {
    File::create(flag)?;
    eventually("a write to hang", || async {
        wait_for!(flag.metadata()?.len() > 0);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_disk_that_hangs_for_a_while_loses_nothing() -> Result<()> {
    let fixture = Recording::new().await?;
    let (builder, flag) = on_a_disk_that_may_hang(&fixture)?;
    let (informerd, client) = fixture.run(builder).await?;
    let before = fixture.moment(&client).await?;
    hang(&flag).await?;
    let since = Timestamp::now();
    fixture.add("during").await?;
    fixture.settle(&client).await?;
    let during = Moment::now(&fixture.admin, &fixture.path).await?;
    before.check(&client).await?;

    let window = format!("&since={since}");
    let query = fixture.about_changes(&window);
    let (mut lines, answer, is_answered) = tokio::try_join!(
        Lines::open(&client, &query),
        fixture.changes(&client, &window),
        during.is_answered(&client)
    )?;
    ensure!(
        !is_answered && is_in_a_gap(&answer, during.time)?,
        "{answer}"
    );
    informerd.logged(&["--record", "too slow"]).await?;
    until_problem_is(&client, true).await?;

    fs::remove_file(&flag)?;
    fixture.add("after").await?;
    assert_eq!(
        lines.up_to("ADDED after").await?,
        ["ADDED during", "ADDED after"]
    );
    during.check(&client).await?;
    until_problem_is(&client, false).await
}

#[tokio::test]
async fn a_disk_that_hangs_beyond_the_journals_room_is_a_gap() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.add_large("it", 1_000_000).await?;
    let (builder, flag) = on_a_disk_that_may_hang(&fixture)?;
    let (informerd, client) = fixture.run(builder.arg("--memory-limit=100MB")).await?;
    let before = fixture.moment(&client).await?;
    hang(&flag).await?;
    fixture.touch("it").await?;
    fixture.settle(&client).await?;
    let during = Moment::now(&fixture.admin, &fixture.path).await?;
    for _ in 0..15 {
        fixture.touch("it").await?;
    }
    fixture.settle(&client).await?;

    fs::remove_file(&flag)?;
    informerd.logged(&["--record", "has a gap"]).await?;
    fixture.moment(&client).await?;
    before.check(&client).await?;
    ensure!(!during.is_answered(&client).await?);
    ensure!(is_in_a_gap(
        &fixture.changes(&client, "").await?,
        during.time
    )?);

    hang(&flag).await?;
    ensure!(informerd.terminate().await?.success());
    Ok(())
}

#[tokio::test]
async fn a_disk_that_hangs_at_the_start_leaves_the_proxy_without_a_record() -> Result<()> {
    let fixture = Recording::new().await?;
    fs::create_dir(fixture.dir())?;
    // Opening a pipe waits for its other end.
    let mut mkfifo = Command::new("mkfifo");
    ensure!(
        mkfifo
            .arg(fixture.dir().join("record.lock"))
            .status()?
            .success()
    );
    let informerd = fixture.recording("cm").start().await?;
    informerd
        .logged(&["running without --record", "doesn't answer"])
        .await?;
    fixture.settle(&informerd.client()).await.map(drop)
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    Truncated,
    Emptied,
    /// All but the first page is overwritten.
    Overwritten,
    /// One byte changes in each kilobyte of the states' bodies, which SQLite doesn't notice.
    Flipped,
    Deleted,
}

impl Damage {
    fn cause(self, segment: &Path) -> Result<()> {
        let file = File::options().write(true).open(segment)?;
        let mut bytes = fs::read(segment)?;
        match self {
            Self::Truncated => file.set_len(bytes.len() as u64 / 2)?,
            Self::Emptied => file.set_len(0)?,
            Self::Overwritten => file.write_all_at(&vec![0x55; bytes.len() - 4096], 4096)?,
            Self::Flipped => {
                let is_dense = |it: &&mut [u8]| memchr::memchr_iter(0, it).count() < 64;
                let is_overflow = |it: &&mut [u8]| it[..2] == [0, 0];
                for page in bytes.chunks_mut(4096).filter(is_dense).filter(is_overflow) {
                    page.iter_mut()
                        .skip(500)
                        .step_by(1024)
                        .for_each(|it| *it ^= 1);
                }
                file.write_all_at(&bytes, 0)?;
            }
            Self::Deleted => fs::remove_file(segment)?,
        }
        Ok(())
    }
}

const SMALL_SEGMENTS: &str = "--record-size=16MB";

/// Writes until the next segment has begun. Returns a moment of the one that is then full.
async fn fill_segment(fixture: &Recording, client: &Client) -> Result<(PathBuf, Moment)> {
    let segment = fixture.segments()?.pop().context("no segment")?;
    fixture.scramble("it", 100_000).await?;
    let moment = fixture.moment(client).await?;
    while fixture.segments()?.last() == Some(&segment) {
        fixture.scramble("it", 300_000).await?;
        fixture.moment(client).await?;
    }
    fixture.scramble("it", 10).await?;
    fixture.moment(client).await?;
    Ok((segment, moment))
}

#[tokio::test]
async fn damage_to_an_old_segment_leaves_the_others_whole() -> Result<()> {
    use Damage::*;
    let fixture = Recording::new().await?;
    fixture.add("it").await?;
    let (informerd, client) = fixture.start(&[SMALL_SEGMENTS]).await?;
    let first = fill_segment(&fixture, &client).await?.1;
    let mut damaged = Vec::new();
    for damage in [Truncated, Emptied, Overwritten, Flipped, Deleted] {
        let (segment, moment) = fill_segment(&fixture, &client).await?;
        moment.check(&client).await?;
        damage.cause(&segment)?;
        damaged.push((damage, segment, moment));
    }
    let last = fixture.moment(&client).await?;

    let check = async |informerd: &Informerd| {
        let client = informerd.client();
        let changes = fixture.changes(&client, "").await?;
        for (damage, segment, moment) in &damaged {
            // The instance still has the moment that it has read.
            let time = moment.time + jiff::SignedDuration::from_nanos(1);
            client.get(&at(time, &moment.path)).await?.code(410)?;
            let name = segment.to_string_lossy();
            let is_logged = informerd.log().contains(&*name);
            ensure!(is_logged || matches!(damage, Deleted), "{damage:?}");
            ensure!(
                matches!(damage, Flipped) || is_in_a_gap(&changes, time)?,
                "{damage:?}"
            );
        }
        ensure!(gaps(&changes)?.len() > 1 && !items(&changes).is_empty());
        first.check(&client).await?;
        last.check(&client).await?;
        fixture.touch("it").await?;
        fixture.moment(&client).await
    };
    check(&informerd).await?;
    informerd.terminate().await?;
    check(&fixture.start(&[SMALL_SEGMENTS]).await?.0)
        .await
        .map(drop)
}

#[tokio::test]
async fn recording_goes_on_after_damage_to_the_current_segment() -> Result<()> {
    use Damage::*;
    let fixture = Recording::new().await?;
    fixture.add("it").await?;
    let (mut informerd, mut client) = fixture.start(&[SMALL_SEGMENTS]).await?;
    let first = fill_segment(&fixture, &client).await?.1;
    for (damage, is_running) in [
        (Truncated, false),
        (Emptied, false),
        (Overwritten, false),
        (Flipped, false),
        (Deleted, true),
        (Truncated, true),
        (Overwritten, true),
        (Flipped, true),
    ] {
        println!("{damage:?}, while running: {is_running}");
        fixture.scramble("it", 100_000).await?;
        let moment = fixture.moment(&client).await?;
        // A stop moves SQLite's log into the file.
        informerd.terminate().await?;
        let segment = fixture.segments()?.pop().context("no segment")?;
        if is_running {
            (informerd, client) = fixture.start(&[SMALL_SEGMENTS]).await?;
            damage.cause(&segment)?;
        } else {
            damage.cause(&segment)?;
            (informerd, client) = fixture.start(&[SMALL_SEGMENTS]).await?;
        }
        ensure!(!moment.is_answered(&client).await?);
        informerd.logged(&["--record", "gap"]).await?;
        fixture.touch("it").await?;
        fixture.settle(&client).await?;
        fixture.moment(&client).await?;
        first.check(&client).await?;
        ensure!(!gaps(&fixture.changes(&client, "").await?)?.is_empty());
    }
    Ok(())
}
