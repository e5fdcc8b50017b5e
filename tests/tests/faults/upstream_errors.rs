//! Upstream refuses informerd, or breaks its watch.

use crate::support::{Action, Break, FaultFixture, Format, Message, Seen, Stream, expect};
use anyhow::{Result, ensure};
use informerd_tests::{Credentials, Scratch, User, eventually, unique, wait_for};
use serde_json::json;
use std::time::Duration;

fn is_reflector(seen: &Seen) -> bool {
    seen.own && seen.reads("configmaps")
}

/// Ends the reflector, meets its next `count` attempts with `fault`, and returns them.
async fn failed_attempts(
    fixture: &FaultFixture<'_>,
    fault: Action,
    count: usize,
) -> Result<Vec<Seen>> {
    fixture.relay.forget();
    fixture.relay.set_rule(move |seen| {
        if is_reflector(seen) {
            fault
        } else {
            Action::Pass
        }
    });
    fixture.relay.break_reflectors(Break::End);
    eventually("informerd to try again", || async {
        let attempts = fixture.relay.seen(is_reflector);
        wait_for!(attempts.len() >= count, "only {attempts:?}");
        Ok(attempts)
    })
    .await
}

#[tokio::test]
async fn retry_after_is_obeyed() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    for pair in failed_attempts(&fixture, Action::Throttle(2), 3)
        .await?
        .windows(2)
    {
        ensure!(
            pair[1].at - pair[0].at >= Duration::from_secs(2),
            "too soon: {pair:?}"
        );
    }
    fixture.add("missed").await?;
    fixture.relay.clear_rule();
    fixture.settle(&client).await?;
    assert_eq!(fixture.relists(), 0);
    Ok(())
}

#[tokio::test]
async fn server_errors_are_retried_with_backoff_while_reads_are_forwarded() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&["--max-staleness=2s"]).await?;
    for code in [500, 503] {
        let watch = fixture.watch(&client).await?;
        let attempts = failed_attempts(&fixture, Action::Refuse(code), 5).await?;
        ensure!(
            attempts[4].at - attempts[0].at >= Duration::from_millis(250),
            "no backoff: {attempts:?}"
        );
        fixture.add(&unique("missed")).await?;
        expect::end(watch).await?;
        fixture
            .is_current(&client.get(&fixture.path).await?.forwarded("stale")?)
            .await?;
        fixture.relay.clear_rule();
    }
    fixture.settle(&client).await.map(drop)
}

#[tokio::test]
async fn a_forwarded_request_is_not_retried_and_keeps_its_error() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    for (fault, code, retry_after) in [
        (Action::Throttle(7), 429, Some("7")),
        (Action::Refuse(503), 503, None),
    ] {
        fixture.relay.forget();
        fixture
            .relay
            .set_rule(move |seen| if seen.own { Action::Pass } else { fault });
        let response = client
            .get("/api/v1/nodes")
            .await?
            .forwarded("not-cached")?
            .code(code)?;
        assert_eq!(response.header("retry-after"), retry_after);
        assert_eq!(fixture.relay.seen(|seen| !seen.own).len(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn a_stream_cut_within_an_event_neither_loses_nor_repeats_it() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let (_informerd, client) = fixture.start(&["--protobuf", "--max-staleness=1m"]).await?;
    let mut streams = Vec::new();
    for format in [Format::Json, Format::Protobuf] {
        let since = fixture.since(fixture.settle_in(format, &client).await?);
        let stream = Stream::open(&client, format, &since).await?;
        ensure!(stream.head.is_hit(), "{}", stream.head);
        streams.push(stream);
    }

    fixture.relay.forget();
    for how in [Break::EndMidEvent, Break::ResetMidEvent] {
        fixture.relay.break_reflectors(how);
        let versions = [fixture.touch("it").await?, fixture.touch("it").await?];
        for stream in &mut streams {
            for version in versions {
                let message = stream.next().await?;
                let expected =
                    matches!(&message, Some(Message::Change(_, item)) if item.version == version);
                ensure!(
                    expected,
                    "after {how:?}, expected version {version}, found {message:?}"
                );
            }
        }
    }
    ensure!(
        fixture.relay.seen(is_reflector).len() >= 4,
        "the reflectors were not cut"
    );
    assert_eq!(fixture.relists(), 0);
    Ok(())
}

#[tokio::test]
async fn permission_lost_stops_the_cache_until_it_is_regained() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let rbac = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{}",
        fixture.namespace
    );
    let rule =
        json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]});
    let role = json!({"metadata": {"name": "reader"}, "rules": [rule]});
    let binding = json!({
        "metadata": {"name": "reader"},
        "roleRef": {"kind": "Role", "name": "reader"},
        "subjects": [{"kind": "User", "name": User::Alice.name()}],
    });
    let bindings = format!("{rbac}/rolebindings");
    fixture
        .admin
        .create(&format!("{rbac}/roles"), &role)
        .await?;
    fixture.admin.create(&bindings, &binding).await?;
    let token = Credentials::Token(fixture.control_plane.token(User::Alice));
    let informerd = fixture
        .caching("configmaps")
        .kubeconfig(fixture.relay.kubeconfig(token))
        .start()
        .await?;
    let client = informerd.client();
    let watch = fixture.watch(&client).await?;

    fixture.admin.delete(&format!("{bindings}/reader")).await?;
    let alice = fixture.control_plane.client(User::Alice);
    let refusal = eventually("the loss to take effect", || async {
        alice.get(&fixture.path).await?.code(403)
    })
    .await?;
    // An open watch outlives its permission.
    fixture.relay.break_reflectors(Break::End);
    expect::end(watch).await?;
    assert_eq!(
        client.get(&fixture.path).await?.code(403)?.body,
        refusal.body
    );
    informerd.logged(&["configmaps", "forbidden"]).await?;

    fixture.add("missed").await?;
    fixture.admin.create(&bindings, &binding).await?;
    fixture.settle(&client).await.map(drop)
}

/// `encode` gives the contents of the file that `credentials` gets its token from.
async fn survives_rotation(
    credentials: fn(String) -> Credentials,
    encode: fn(&str) -> String,
) -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let [old, new] = [User::Informerd, User::Admin].map(|user| fixture.control_plane.token(user));
    let dir = Scratch::new()?;
    let file = dir.write("token", encode(&old))?;
    let kubeconfig = fixture
        .relay
        .kubeconfig(credentials(file.display().to_string()));
    let informerd = fixture
        .caching("configmaps")
        .kubeconfig(kubeconfig)
        .start()
        .await?;
    let client = informerd.client();
    fixture.settle(&client).await?;

    std::fs::rename(dir.write("next", encode(&new))?, file)?;
    fixture.relay.set_rule(move |seen| match &seen.token {
        Some(token) if *token == new => Action::Pass,
        _ => Action::Refuse(401),
    });
    fixture.relay.break_reflectors(Break::End);
    fixture.add("missed").await?;
    fixture.settle(&client).await?;
    eventually("forwarding to work", || client.read("/api/v1/nodes"))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_rotated_token_file_is_read_again() -> Result<()> {
    survives_rotation(|path| Credentials::TokenFile(path.into()), str::to_owned).await
}

#[tokio::test]
async fn a_credential_plugin_is_run_again_when_its_token_is_refused() -> Result<()> {
    let plugin = |path| Credentials::Exec {
        command: "cat".into(),
        args: vec![path],
    };
    let output = |token: &str| {
        let version = "client.authentication.k8s.io/v1";
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
            .to_string()
    };
    survives_rotation(plugin, output).await
}
