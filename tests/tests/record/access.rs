//! Who may see the past, whose it is, and who is named in it.

use crate::support::{
    Lines, Moment, Recording, ask, at, files, items, mentions, other_cluster, summary,
};
use anyhow::{Context, Result, ensure};
use informerd_tests::{
    Client, ControlPlane, Credentials, Informerd, InformerdBuilder, User, array, eventually,
    rbac::{Grant, rule},
    samples, wait_for,
};
use jiff::Timestamp;
use serde_json::json;
use std::{fs, os::unix::fs::PermissionsExt};

#[tokio::test]
async fn secrets_are_in_no_file_and_no_answer_about_the_past() -> Result<()> {
    let fixture = Recording::new().await?;
    let builder = fixture.recording("cm,secrets");
    let (informerd, client) = fixture.run(builder.arg("--allow-writes")).await?;
    let (secrets, since) = (fixture.core("secrets"), Timestamp::now());
    let secret = json!({"metadata": {"name": "classified"}, "data": {"key": "aHVudGVyMg=="}});
    client.create(&secrets, &secret).await?;
    client.get(&secrets).await?.hit()?;
    fixture.add("ordinary").await?;
    let time = fixture.moment(&client).await?.time;
    client.delete(&format!("{secrets}/classified")).await?;

    let within = format!("namespace={}", fixture.namespace);
    for path in [
        at(time, &secrets),
        at(time, &format!("{secrets}/classified")),
        at(time, &format!("{secrets}?watch=true")),
        at(
            time,
            &format!("/informerd/search?q=c&types=secrets&{within}"),
        ),
        format!("/informerd/diff?since={since}&until={time}&types=secrets&{within}"),
    ] {
        let answer = client.get(&path).await?.code(410)?;
        ensure!(answer.text().contains("never recorded"), "{answer}");
    }
    // Their cache still has its history in memory.
    let changes = ask(&client, &format!("/informerd/changes?{within}")).await?;
    ensure!(items(&changes).contains(&"DELETED classified".into()));
    ensure!(!changes.to_string().contains("aHVudGVyMg"), "{changes}");

    fixture.moment(&client).await?;
    for file in files(&fixture.dir())? {
        let mode = |path| fs::metadata(path).map(|it| it.permissions().mode() & 0o777);
        let folder = file.parent().context("no folder")?;
        assert_eq!((mode(&*file)?, mode(folder)?), (0o600, 0o700), "{file:?}");
    }
    // Each state has a row with its object's name, and that has one with its type's.
    informerd.terminate().await?;
    ensure!(mentions(&fixture.dir(), "ordinary")? && mentions(&fixture.dir(), "configmaps")?);
    ensure!(!mentions(&fixture.dir(), "classified")? && !mentions(&fixture.dir(), "secrets")?);
    Ok(())
}

fn for_callers(fixture: &Recording, resources: &str) -> Result<InformerdBuilder> {
    let token = Credentials::Token(fixture.control_plane.token(User::Informerd));
    let builder = fixture.recorded(fixture.informerd());
    builder
        .kubeconfig(fixture.control_plane.kubeconfig(token))
        .args([
            "--auth-ttl=1s",
            "--resource",
            resources,
            "-n",
            &fixture.namespace,
        ])
        .for_callers(fixture.control_plane)
}

fn as_admin(fixture: &Recording, informerd: &Informerd) -> Client {
    let token = fixture.control_plane.token(User::Admin);
    informerd.client().with_token(&token)
}

#[tokio::test]
async fn a_caller_sees_only_what_they_may_list_now() -> Result<()> {
    let fixture = Recording::new().await?;
    let elsewhere = samples::namespace(&fixture.admin).await?;
    let builder = for_callers(&fixture, "cm,pods")?.args(["-n", &elsewhere]);
    let informerd = builder.start().await?;
    let (admin, pods) = (as_admin(&fixture, &informerd), fixture.core("pods"));
    let others = format!("/api/v1/namespaces/{elsewhere}/configmaps");
    let recorded = async || {
        for path in [&fixture.path, &pods, &others] {
            Moment::recorded(&fixture.admin, &admin, path).await?;
        }
        anyhow::Ok(Timestamp::now())
    };
    let since = recorded().await?;
    let owner = samples::config_map("open", json!({}));
    let uid = fixture.admin.create(&fixture.path, &owner).await?["metadata"]["uid"].take();
    let mut pod = samples::pod("hidden", json!({}));
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "open", "uid": uid}]);
    fixture.admin.create(&pods, &pod).await?;
    let hidden = samples::config_map("hidden", json!({}));
    fixture.admin.create(&others, &hidden).await?;
    let time = recorded().await?;

    let (account, within) = (fixture.account().await?, &fixture.namespace);
    let caller = informerd.client().with_token(&account.token);
    let right = fixture.allow(&account.user, &["list"]).await?;
    let get_pods = rule(&["get"], &["pods"]);
    Grant::new(&fixture.admin, &account.user, Some(within), get_pods).await?;
    let window = format!("since={since}&until={time}");
    let family = format!("{window}&namespace={within}&type=cm&name=open");
    let partly_allowed = [
        at(time, &format!("/informerd/search?q=e&namespace={within}")),
        at(
            time,
            &format!("/informerd/tree?type=cm&name=open&namespace={within}"),
        ),
        format!("/informerd/changes?{window}&namespace={within}"),
        format!("/informerd/changes?{window}&namespace={within}&types=cm,pods"),
        format!("/informerd/changes?{window}&namespace={within}&watch=true"),
        format!("/informerd/changes?{family}"),
        format!("/informerd/diff?{window}&namespace={within}"),
        format!("/informerd/diff?{family}"),
    ];
    for path in &partly_allowed {
        let all = admin.get(path).await?.success()?;
        ensure!(all.text().contains("hidden"), "{all}");
        let own = caller.get(path).await?.success()?;
        ensure!(
            own.text().contains("open") && !own.text().contains("hidden"),
            "{own}"
        );
    }
    for path in [
        at(time, &pods),
        at(time, &format!("{pods}/hidden")),
        at(time, &format!("{pods}?watch=true")),
        at(time, &others),
        at(time, "/api/v1/configmaps"),
        format!("/informerd/changes?{window}"),
        format!("/informerd/changes?{window}&namespace={elsewhere}&watch=true"),
        format!("/informerd/changes?{window}&namespace={within}&types=pods"),
        format!("/informerd/diff?{window}&namespace={elsewhere}"),
    ] {
        caller.get(&path).await?.code(403)?;
    }
    let own = at(time, &fixture.path);
    assert_eq!(caller.get(&own).await?.names()?, ["open"]);
    for stranger in [informerd.client(), caller.with_token("made-up")] {
        for path in [
            &own,
            &at(time, "/api/v1"),
            &partly_allowed[2],
            &partly_allowed[6],
        ] {
            let answer = stranger.get(path).await?;
            ensure!(matches!(answer.status.as_u16(), 401 | 403), "{answer}");
        }
    }

    let mut lines = Lines::open(&caller, &fixture.about_changes("")).await?;
    right.revoke(&fixture.admin).await?;
    assert_eq!(summary(&lines.next().await?.context("no line")?), "ERROR");
    for path in partly_allowed.iter().chain([&own]) {
        eventually("a refusal", || async { caller.get(path).await?.code(403) }).await?;
    }
    Ok(())
}

/// Writes through `writer` and past it, and returns the changes that must follow, with their users.
async fn write(fixture: &Recording, writer: &Client, user: &str) -> Result<Vec<String>> {
    let (path, same) = (fixture.object("it"), samples::change());
    let object = samples::config_map("it", json!({}));
    writer.create(&fixture.path, &object).await?;
    writer.patch(&path, &samples::change()).await?;
    let direct = fixture.admin.with_header("user-agent", writer.user_agent());
    direct.patch(&path, &same).await?;
    fixture.settle(writer).await?;
    writer.patch(&path, &same).await?;
    writer.delete(&format!("{path}?dryRun=All")).await?;
    fixture.admin.delete(&path).await?;

    // This time the write that changes nothing comes before the event of the one that did.
    fixture.add("it").await?;
    fixture.settle(writer).await?;
    fixture.relay.hold("configmaps");
    fixture.admin.patch(&path, &same).await?;
    writer.patch(&path, &same).await?;
    fixture.relay.release();
    writer.delete(&path).await?;
    let changes = [
        ("DELETED", user),
        ("MODIFIED", ""),
        ("ADDED", ""),
        ("DELETED", ""),
        ("MODIFIED", ""),
        ("MODIFIED", user),
        ("ADDED", user),
    ];
    Ok(changes
        .map(|(change, user)| format!("{change} {user}"))
        .into())
}

async fn until_named(fixture: &Recording, client: &Client, expected: &[String]) -> Result<()> {
    eventually("the users", || async {
        let answer = fixture.changes(client, "").await?;
        let named = array(&answer["items"])?.iter().map(|it| {
            let [change, user] = ["type", "user"].map(|key| it[key].as_str().unwrap_or(""));
            format!("{change} {user}")
        });
        let named = Vec::from_iter(named);
        wait_for!(named == expected, "{named:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_shared_instances_writes_are_its_own_users() -> Result<()> {
    let fixture = Recording::new().await?;
    let (informerd, client) = fixture.start(&["--allow-writes"]).await?;
    let expected = write(&fixture, &client, User::Admin.name()).await?;
    until_named(&fixture, &client, &expected).await?;
    informerd.process().kill();
    let (_informerd, client) = fixture.start(&[]).await?;
    until_named(&fixture, &client, &expected).await
}

#[tokio::test]
async fn a_deletion_is_not_taken_for_a_late_one_of_the_same_name() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.add("it").await?;
    let (_informerd, client) = fixture.start(&["--allow-writes"]).await?;
    fixture.relay.hold("configmaps");
    fixture.admin.delete(&fixture.object("it")).await?;
    fixture.add("it").await?;
    client.delete(&fixture.object("it")).await?;
    fixture.relay.release();
    let expected = ["DELETED admin", "ADDED ", "DELETED "].map(String::from);
    until_named(&fixture, &client, &expected).await
}

#[tokio::test]
async fn users_are_named_without_a_record_too() -> Result<()> {
    let fixture = Recording::new().await?;
    let informerd = fixture.caching("cm").arg("--allow-writes").start().await?;
    let expected = write(&fixture, &informerd.client(), User::Admin.name()).await?;
    until_named(&fixture, &informerd.client(), &expected).await
}

#[tokio::test]
async fn a_callers_writes_are_their_own() -> Result<()> {
    let fixture = Recording::new().await?;
    let builder = || for_callers(&fixture, "cm");
    let informerd = builder()?.start().await?;
    let (admin, account) = (as_admin(&fixture, &informerd), fixture.account().await?);
    fixture.allow(&account.user, &["*"]).await?;
    fixture.moment(&admin).await?;
    let caller = informerd.client().with_token(&account.token);
    let expected = write(&fixture, &caller, &account.user).await?;
    until_named(&fixture, &admin, &expected).await?;
    informerd.terminate().await?;
    let informerd = builder()?.start().await?;
    until_named(&fixture, &as_admin(&fixture, &informerd), &expected).await
}

#[tokio::test]
async fn another_user_or_cluster_has_a_record_of_its_own() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.add("first").await?;
    let (here, there) = (fixture.control_plane, other_cluster().await?);
    let start = async |plane: &ControlPlane, user| {
        let kubeconfig = plane.kubeconfig(Credentials::Token(plane.token(user)));
        let informerd = fixture
            .recording("cm")
            .kubeconfig(kubeconfig)
            .start()
            .await?;
        let moment = Moment::recorded(&plane.admin(), &informerd.client(), &fixture.path).await?;
        anyhow::Ok((informerd, moment))
    };
    let (informerd, first) = start(here, User::Informerd).await?;
    let refusal = fixture.recording("cm").failure().await?;
    ensure!(
        refusal.contains("another informerd is using it"),
        "{refusal}"
    );
    informerd.terminate().await?;

    for (plane, user) in [(here, User::Admin), (there, User::Informerd)] {
        let (informerd, _) = start(plane, user).await?;
        ensure!(!first.is_answered(&informerd.client()).await?);
        assert!(items(&fixture.changes(&informerd.client(), "").await?).is_empty());
    }
    let (informerd, _) = start(here, User::Informerd).await?;
    first.check(&informerd.client()).await
}

#[tokio::test]
async fn credentials_that_become_another_users_bring_none_of_the_objects_along() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.add("not-for-carol").await?;
    let (plane, login) = (fixture.control_plane, tempfile::tempdir()?);
    let (token, next) = (login.path().join("token"), login.path().join("next"));
    let log_in =
        |user| fs::write(&next, plane.token(user)).and_then(|()| fs::rename(&next, &token));
    log_in(User::Informerd)?;
    let plugin = r#"printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": "%s", "expirationTimestamp": "%s"}}' "$(cat "$0")" "$(date -ud 5sec +%FT%TZ)""#;
    let kubeconfig = plane.kubeconfig(Credentials::Exec {
        command: "sh".into(),
        args: vec!["-c".into(), plugin.into(), token.display().to_string()],
    });
    let (informerd, client) = fixture
        .run(fixture.recording("cm").kubeconfig(kubeconfig))
        .await?;
    fixture.moment(&client).await?;
    let first = fixture.segments()?;

    log_in(User::Carol)?;
    let second = eventually("a second user's segment", || async {
        client.get("/api/v1/namespaces/default/limitranges").await?;
        let mut segments = fixture.segments()?;
        segments.retain(|it| !first.contains(it));
        wait_for!(!segments.is_empty());
        Ok(segments.remove(0))
    });
    let second = second.await?;
    // A stop writes once more.
    informerd.terminate().await?;
    ensure!(mentions(&fixture.dir(), "not-for-carol")?);
    ensure!(!mentions(
        second.parent().context("no folder")?,
        "not-for-carol"
    )?);
    Ok(())
}
