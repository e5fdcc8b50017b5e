//! `--cache-dir`: a restart resumes, and a file that can't be trusted costs only a list.

use crate::support::{Action, FaultFixture, Seen, expect};
use anyhow::{Context, Result, ensure};
use informerd_tests::{
    ControlPlane, Credentials, Differential, Informerd, InformerdBuilder, OrWait, Scratch, User,
    accept, eventually, samples, version, wait_for,
};
use serde_json::json;
use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

fn saving(fixture: &FaultFixture<'_>, resources: &str, dir: &Scratch) -> InformerdBuilder {
    fixture
        .caching(resources)
        .arg("--cache-dir")
        .arg(dir.join("caches"))
}

fn files(dir: &Scratch) -> Result<Vec<PathBuf>> {
    fs::read_dir(dir.join("caches"))
        .or_wait()?
        .map(|entry| Ok(entry?.path()))
        .collect()
}

fn file_of(dir: &Scratch, plural: &str) -> Result<PathBuf> {
    let is_its = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(plural))
    };
    files(dir)?
        .into_iter()
        .find(is_its)
        .context("it has no file")
        .or_wait()
}

/// How often informerd has listed the objects themselves, and not only their metadata.
fn whole_lists(fixture: &FaultFixture<'_>) -> usize {
    let has_objects = |seen: &Seen| {
        seen.own && seen.lists(&fixture.path) && seen.parameter("includeObject").is_some()
    };
    fixture.relay.seen(has_objects).len()
}

/// Runs an instance until it is current, and stops it as Kubernetes would.
async fn run_once(fixture: &FaultFixture<'_>, builder: InformerdBuilder) -> Result<u64> {
    let informerd = builder.start().await?;
    let version = fixture.settle(&informerd.client()).await?;
    ensure!(informerd.terminate().await?.success());
    fixture.relay.forget();
    Ok(version)
}

/// The very first hit must be current, since nothing marks it as stale.
async fn restart(fixture: &FaultFixture<'_>, builder: InformerdBuilder) -> Result<Informerd> {
    let informerd = builder.spawn().await?;
    let client = informerd.client();
    let first_hit =
        eventually("a hit", || async { client.get(&fixture.path).await?.hit() }).await?;
    fixture.is_current(&first_hit).await?;
    Ok(informerd)
}

#[tokio::test]
async fn a_restart_resumes_the_watch_and_gives_the_same_answers() -> Result<()> {
    for is_custom in [false, true] {
        let (mut fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
        let mut resource = "configmaps".to_owned();
        if is_custom {
            let widgets = fixture.widgets().await?;
            (resource, fixture.path) = (widgets.resource(), widgets.within(&fixture.namespace));
        }
        let add = async |name| {
            let object = fixture.either(&fixture.path, name).await?;
            fixture.admin.create(&fixture.path, &object).await
        };
        for name in ["kept", "changed", "deleted"] {
            add(name).await?;
        }
        fixture
            .label(&fixture.object("kept"), "tier", "web")
            .await?;
        let index = format!("--index={resource}:name=metadata.name");
        let builder = || saving(&fixture, &resource, &dir).arg(&index);
        let before = run_once(&fixture, builder()).await?;
        for path in files(&dir)? {
            assert_eq!(fs::metadata(path)?.permissions().mode() & 0o777, 0o600);
        }

        fixture.touch("changed").await?;
        fixture.admin.delete(&fixture.object("deleted")).await?;
        add("added").await?;
        fixture.touch_another_type().await?;
        let informerd = restart(&fixture, builder()).await?;
        assert_eq!(whole_lists(&fixture), 0);

        let client = informerd.client();
        let mut watch = client.watch(&fixture.since(before)).await?.hit()?;
        expect::events(
            &mut watch,
            &["MODIFIED changed", "DELETED deleted", "ADDED added"],
        )
        .await?;
        let both = Differential::new(fixture.control_plane, &informerd);
        for accept in [
            accept::JSON,
            accept::TABLE,
            &accept::metadata_list(accept::JSON),
        ] {
            for query in ["", "?labelSelector=tier%3Dweb"] {
                both.with_header("accept", accept)
                    .hit(&format!("{}{query}", fixture.path))
                    .await?;
            }
        }
        let by_index = format!("{}?fieldSelector=index.name%3Dkept", fixture.path);
        assert_eq!(client.get(&by_index).await?.hit()?.names()?, ["kept"]);
    }
    Ok(())
}

#[tokio::test]
async fn after_an_expiry_it_fetches_only_what_has_changed_unless_that_is_much() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    let names = Vec::from_iter((0..30).map(|index| format!("n{index}")));
    fixture
        .config_maps(&Vec::from_iter(names.iter().map(String::as_str)))
        .await?;
    for (changed, expected) in [(2, 0), (20, 1)] {
        run_once(&fixture, saving(&fixture, "configmaps", &dir)).await?;
        for name in &names[..changed] {
            fixture.touch(name).await?;
        }
        fixture
            .admin
            .delete(&fixture.object(&names[changed + 1]))
            .await?;
        fixture.add(&format!("added-{changed}")).await?;
        fixture
            .relay
            .expire_before(fixture.touch_another_type().await?);

        let informerd = restart(&fixture, saving(&fixture, "configmaps", &dir)).await?;
        assert_eq!(whole_lists(&fixture), expected);
        let tables = Differential::new(fixture.control_plane, &informerd)
            .with_header("accept", accept::TABLE);
        tables.hit(&fixture.path).await?;
        fixture.add(&format!("later-{changed}")).await?;
        fixture.settle(&informerd.client()).await?;
        fixture
            .admin
            .create(
                &fixture.path,
                &json!({"metadata": {"name": names[changed + 1]}}),
            )
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_file_that_cannot_be_used_costs_a_log_line_and_a_list() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    fixture.add("a").await?;
    let builder = || saving(&fixture, "configmaps", &dir);
    let expect_list = async |builder, cause: &str| {
        let informerd = restart(&fixture, builder).await?;
        informerd
            .logged(&["configmaps", "--cache-dir", cause])
            .await?;
        ensure!(whole_lists(&fixture) > 0, "it did not list");
        anyhow::Ok(())
    };
    type Damage = fn(&mut Vec<u8>);
    let damages: [(Damage, _); 5] = [
        (|bytes| bytes.truncate(bytes.len() - 1), "cut short"),
        (Vec::clear, "cut short"),
        (
            |bytes| *bytes.iter_mut().nth_back(20).unwrap() ^= 1,
            "damaged",
        ),
        (|bytes| bytes[0] = b'x', "not a file of informerd's"),
        (|bytes| bytes[10] = 99, "format 99"),
    ];
    for (damage, cause) in damages {
        run_once(&fixture, builder()).await?;
        let file = file_of(&dir, "configmaps")?;
        let mut bytes = fs::read(&file)?;
        damage(&mut bytes);
        fs::write(file, bytes)?;
        expect_list(builder(), cause).await?;
    }
    run_once(&fixture, builder()).await?;
    expect_list(
        builder().arg("--index=configmaps:uid=metadata.uid"),
        "other settings",
    )
    .await?;
    run_once(&fixture, builder()).await?;
    let token = Credentials::Token(fixture.control_plane.token(User::Admin));
    expect_list(
        builder().kubeconfig(fixture.relay.kubeconfig(token)),
        "another user",
    )
    .await
}

#[tokio::test]
async fn a_new_cluster_at_the_same_address_is_listed() -> Result<()> {
    let (old, new) = tokio::try_join!(
        ControlPlane::builder().start(),
        ControlPlane::builder().start()
    )?;
    let (mut fixture, dir) = (FaultFixture::on(&old).await?, Scratch::new()?);
    let namespace = json!({"metadata": {"name": fixture.namespace}});
    new.admin().create("/api/v1/namespaces", &namespace).await?;
    // The new cluster has this object from before the saved version, so no watch would bring it.
    new.admin()
        .create(&fixture.path, &json!({"metadata": {"name": "new"}}))
        .await?;
    for _ in 0..50 {
        fixture.touch_another_type().await?;
    }
    fixture.add("old").await?;
    let saved = run_once(&fixture, saving(&fixture, "configmaps", &dir)).await?;

    fixture.admin = new.admin();
    fixture.relay.move_to(new.admin());
    while fixture.touch_another_type().await? <= saved {}
    restart(&fixture, saving(&fixture, "configmaps", &dir))
        .await
        .map(drop)
}

#[tokio::test]
async fn no_hit_shows_what_a_restore_of_etcd_has_undone() -> Result<()> {
    let etcd = Scratch::new()?;
    let (data, backup) = (etcd.join("data"), etcd.join("backup"));
    let original = ControlPlane::builder().etcd_data(&data).start().await?;
    let mut fixture = FaultFixture::on(&original).await?;
    let (config_maps, accounts) = (fixture.path.clone(), fixture.core("serviceaccounts"));
    let account = format!("{accounts}/rewritten");
    fixture.config_maps(&["changed", "deleted"]).await?;
    fixture.add("newest").await?;
    let named = json!({"metadata": {"name": "rewritten"}});
    fixture.admin.create(&accounts, &named).await?;
    original.etcd().signal("STOP")?;
    let copied = Command::new("cp").arg("-R").args([&data, &backup]).status();
    original.etcd().signal("CONT")?;
    ensure!(copied?.success());

    for _ in 0..150 {
        fixture.touch_another_type().await?;
    }
    let lost = fixture.label(&account, "written", "before").await?;
    let cases = [
        ("configmaps", &config_maps, false),
        ("serviceaccounts", &accounts, false),
        ("serviceaccounts", &accounts, true),
    ];
    let mut saved = Vec::new();
    for (resource, path, _) in cases {
        let dir = Scratch::new()?;
        fixture.path = path.clone();
        run_once(&fixture, saving(&fixture, resource, &dir)).await?;
        saved.push(dir);
    }
    let last_lost = fixture.touch_another_type().await?;
    let noticed = Scratch::new()?;
    fixture.path = config_maps.clone();
    let running = saving(&fixture, "configmaps", &noticed).start().await?;
    eventually("a file", || async { file_of(&noticed, "configmaps") }).await?;

    fixture.relay.network.unplug();
    original.stop_apiserver();
    original.etcd().kill();
    let restored = ControlPlane::builder().etcd_data(&backup).start().await?;
    fixture.admin = restored.admin();
    fixture.relay.move_to(restored.admin());
    fixture.touch("changed").await?;
    fixture.admin.delete(&fixture.object("deleted")).await?;
    fixture.add("added").await?;
    fixture.relay.network.mend();
    running.logged(&["versions went backwards"]).await?;
    fixture.settle(&running.client()).await?;
    running.terminate().await?;

    // This write gets the version of the one that was lost.
    while fixture.touch_another_type().await? < version(&lost) - 1 {}
    fixture.label(&account, "written", "after").await?;
    while fixture.touch_another_type().await? <= last_lost + 10 {}
    let present = fixture.touch_another_type().await?;
    for ((resource, path, is_compacted), dir) in cases.into_iter().zip(&saved) {
        fixture.path = path.clone();
        fixture.relay.set_rule(move |seen| {
            let at = seen.parameter("resourceVersion");
            let is_old = |at: String| at.parse().is_ok_and(|at: u64| at < present);
            match is_compacted && at.is_some_and(is_old) {
                true => Action::Refuse(410),
                false => Action::Pass,
            }
        });
        let informerd = restart(&fixture, saving(&fixture, resource, dir)).await?;
        let both = Differential::new(&restored, &informerd);
        both.hit(path).await?;
    }

    // The instance that noticed has replaced its file, so even a stale answer is from after that.
    fixture.path = config_maps;
    fixture.relay.network.unplug();
    let offline = saving(&fixture, "configmaps", &noticed).arg("--serve-stale=1h");
    restart(&fixture, offline).await.map(drop)
}

#[tokio::test]
async fn a_cache_that_starts_from_a_file_does_not_hide_an_earlier_write() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    fixture.add("old").await?;
    run_once(&fixture, saving(&fixture, "configmaps", &dir)).await?;
    let builder = saving(&fixture, "limitranges", &dir).args([
        "--on-demand",
        "--allow-writes",
        "--serve-stale=1h",
    ]);
    let informerd = builder.start().await?;
    let client = informerd.client();
    client
        .create(&fixture.path, &json!({"metadata": {"name": "own"}}))
        .await?;
    fixture.relay.hold("configmaps");
    for _ in 0..3 {
        assert_eq!(client.get(&fixture.path).await?.names()?, ["old", "own"]);
    }
    informerd
        .logged(&["configmaps", "loaded from"])
        .await
        .map(drop)
}

#[tokio::test]
async fn secrets_are_never_written_and_a_second_instance_is_refused() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    fixture
        .admin
        .create(
            &fixture.core("secrets"),
            &json!({"metadata": {"name": "key"}}),
        )
        .await?;
    let builder = || saving(&fixture, "configmaps,secrets", &dir);
    let first = builder().start().await?;
    first.client().get(&fixture.core("secrets")).await?.hit()?;
    let refusal = builder().failure().await?;
    ensure!(
        refusal.contains("another informerd is using it"),
        "{refusal}"
    );

    first.terminate().await?;
    file_of(&dir, "configmaps")?;
    ensure!(file_of(&dir, "secrets").is_err());
    Ok(())
}

#[tokio::test]
async fn a_kill_at_any_moment_leaves_nothing_wrong() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    for index in 0..8 {
        fixture.add_large(&format!("n{index}"), 500_000).await?;
    }
    let builder = || saving(&fixture, "configmaps", &dir);
    let first = builder().start().await?;
    eventually("the periodic save", || async {
        file_of(&dir, "configmaps")
    })
    .await?;
    drop(first);
    // A shutdown writes the changed cache, so each of these kills comes at another point of that.
    for (round, delay) in [0, 2, 5, 10, 20, 50].into_iter().enumerate() {
        fixture.touch(&format!("n{round}")).await?;
        fixture.relay.forget();
        let informerd = restart(&fixture, builder()).await?;
        assert_eq!(whole_lists(&fixture), 0);
        informerd.process().signal("TERM")?;
        tokio::time::sleep(Duration::from_millis(35 + delay)).await;
    }
    dir.write("caches/left.informerd-partial", "informerd\n")?;
    let _last = restart(&fixture, builder()).await?;
    let is_partial = |path: &PathBuf| path.to_string_lossy().ends_with("partial");
    eventually("no partial file", || async {
        wait_for!(!files(&dir)?.iter().any(is_partial));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_full_disk_costs_a_log_line() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    let noise = String::from_iter((0..300_000).map(|_| fastrand::alphanumeric()));
    let mut object = samples::config_map("noise", json!({}));
    object["data"] = json!({"noise": noise});
    fixture.admin.create(&fixture.path, &object).await?;
    let builder =
        saving(&fixture, "configmaps", &dir).binary(on_a_small_disk(&dir, &dir.join("caches"))?);
    let informerd = restart(&fixture, builder).await?;
    informerd
        .logged(&["can't write configmaps", "No space left"])
        .await?;
    fixture.add("later").await?;
    fixture.settle(&informerd.client()).await?;
    ensure!(informerd.terminate().await?.success());
    Ok(())
}

/// A script that runs informerd with a file system of 100 KB at `mount_point`.
fn on_a_small_disk(dir: &Scratch, mount_point: &Path) -> Result<PathBuf> {
    fs::create_dir(mount_point)?;
    let script = format!(
        "#!/bin/sh\nexec unshare -rm sh -c 'mount -t tmpfs -o size=100k tmpfs \"$0\" && exec \"$@\"' '{}' '{}' \"$@\"\n",
        mount_point.display(),
        Informerd::binary()?.display(),
    );
    let path = dir.write("informerd", script)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
    Ok(path)
}
