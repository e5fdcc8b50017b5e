//! Which caches are recorded, and what becomes of their changes when another takes their place.

use crate::support::{Moment, Recording, ask, at, items, other_cluster};
use anyhow::{Result, ensure};
use informerd_tests::{
    Client, Credentials, InformerdBuilder, User, accept, array, eventually, faults::FaultFixture,
    samples, wait_for,
};
use jiff::Timestamp;
use serde_json::json;

fn on_demand(fixture: &Recording) -> InformerdBuilder {
    let kubeconfig = fixture.relay.kubeconfig(Credentials::None);
    fixture
        .informerd()
        .kubeconfig(kubeconfig)
        .arg("--on-demand")
}

async fn until_hit(client: &Client, path: &str) -> Result<()> {
    let hit = || async { client.get(path).await?.hit() };
    eventually("a hit", hit).await.map(drop)
}

#[tokio::test]
async fn a_cache_that_started_on_demand_never_goes_idle_and_starts_again() -> Result<()> {
    let fixture = Recording::new().await?;
    let plain = || on_demand(&fixture).arg("--idle-timeout=1s");
    let builder = || fixture.recorded(plain());
    let informerd = builder().start().await?;
    let client = informerd.client();
    until_hit(&client, &fixture.path).await?;
    let since = fixture.moment(&client).await?.time;
    // A cache that isn't recorded shows when this one would have gone.
    let unrecorded = plain().start().await?;
    until_hit(&unrecorded.client(), &fixture.path).await?;
    unrecorded.logged(&["dropped", "configmaps"]).await?;
    fixture.add("unasked").await?;
    fixture.moment(&client).await?;
    let answer = fixture.changes(&client, &format!("&since={since}")).await?;
    ensure!(
        items(&answer) == ["ADDED unasked"] && answer["complete"] == true,
        "{answer}"
    );

    informerd.process().kill();
    for _ in 0..2 {
        fixture.run(builder()).await?.0.terminate().await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_context_is_recorded_by_itself_from_the_start() -> Result<()> {
    let fixture = Recording::new().await?;
    let planes = [
        ("here", fixture.control_plane),
        ("there", other_cluster().await?),
    ];
    samples::named_namespace(&planes[1].1.admin(), &fixture.namespace).await?;
    let mut kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "current-context": "here"});
    for kind in ["cluster", "user", "context"] {
        let entries = planes.map(|(name, plane)| {
            let own = plane.kubeconfig(Credentials::Token(plane.token(User::Informerd)));
            let contents = match kind {
                "context" => json!({"cluster": name, "user": name}),
                _ => own.to_json()[format!("{kind}s")][0][kind].take(),
            };
            json!({"name": name, kind: contents})
        });
        kubeconfig[format!("{kind}s")] = json!(entries);
    }
    let file = fixture
        .scratch
        .write("kubeconfig", kubeconfig.to_string())?;
    let builder = || {
        let builder = fixture.recorded(fixture.informerd()).without_kubeconfig();
        builder
            .env("KUBECONFIG", &file)
            .args(["--contexts=*", "--on-demand"])
    };
    let client_of =
        |url: &str, name: &str| Client::builder(&format!("{url}/clusters/{name}")).build();

    let (path, informerd) = (fixture.core("serviceaccounts"), builder().start().await?);
    let mut moments = Vec::new();
    for (name, plane) in planes {
        let client = client_of(informerd.url(), name)?;
        let account = json!({"metadata": {"name": name}});
        plane.admin().create(&path, &account).await?;
        until_hit(&client, &path).await?;
        moments.push(Moment::recorded(&plane.admin(), &client, &path).await?);
    }
    informerd.terminate().await?;

    let audit = fixture.control_plane.audit().since_now();
    kubeconfig["current-context"] = "there".into();
    fixture
        .scratch
        .write("kubeconfig", kubeconfig.to_string())?;
    let informerd = builder().spawn().await?;
    eventually("a watch that no client has asked for", || async {
        let requests = audit.mentioning(&path)?;
        wait_for!(requests.iter().any(|it| it.verb == "watch"));
        Ok(())
    })
    .await?;
    for ((name, plane), moment) in planes.into_iter().zip(moments) {
        let client = client_of(informerd.url(), name)?;
        Moment::recorded(&plane.admin(), &client, &path).await?;
        moment.check(&client).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_type_that_is_read_only_in_protobuf_is_recorded() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.add("typed").await?;
    let informerd = fixture.recorded(on_demand(&fixture)).start().await?;
    let client = informerd.client();
    until_hit(
        &client.with_header("accept", accept::PROTOBUF),
        &fixture.path,
    )
    .await?;
    fixture.moment(&client).await?.check(&client).await
}

#[tokio::test]
async fn a_cache_with_selectors_answers_for_no_more_than_it_held() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.config_maps(&["inside", "outside"]).await?;
    let config = json!({"resources": [{"name": "cm", "labelSelector": "name=inside"}]});
    let builder = fixture
        .informerd()
        .kubeconfig(fixture.relay.kubeconfig(Credentials::None));
    let builder = fixture
        .recorded(builder)
        .args(["-n", &fixture.namespace, "--config"]);
    let informerd = builder.arg(fixture.scratch.write("config", config.to_string())?);
    let informerd = informerd.start().await?;
    let inside = format!("{}?labelSelector=name%3Dinside", fixture.path);
    let moment = Moment::recorded(&fixture.admin, &informerd.client(), &inside).await?;
    informerd.terminate().await?;

    let (_informerd, client) = fixture.start(&[]).await?;
    moment.check(&client).await?;
    for path in [&fixture.path, &fixture.object("outside")] {
        client.get(&at(moment.time, path)).await?.code(410)?;
    }
    assert!(items(&fixture.changes(&client, "").await?).is_empty());
    Ok(())
}

/// Changes an object under a cache of its namespace, and again under one of all. If the first cache
/// `lags`, two more changes reach only the second one's list.
async fn widen(is_recorded: bool, lags: bool) -> Result<serde_json::Value> {
    // The other tests' ConfigMaps are too large to be listed in passing.
    let mut accounts = FaultFixture::shared().await?;
    accounts.path = accounts.core("serviceaccounts");
    let fixture = Recording::around(accounts)?;
    let builder = match is_recorded {
        true => fixture.recorded(on_demand(&fixture)),
        false => on_demand(&fixture),
    };
    let informerd = builder.arg("--max-staleness=2m").start().await?;
    let client = informerd.client();
    fixture.settle(&client).await?;
    let since = Timestamp::now();
    fixture.add("it").await?;
    fixture.settle(&client).await?;
    if lags {
        fixture.relay.hold(&fixture.path);
        fixture.touch("it").await?;
        fixture.touch("it").await?;
    }
    until_hit(&client, "/api/v1/serviceaccounts?limit=1").await?;
    eventually("the wider cache to take over", || async {
        let status = client.read("/informerd/status").await?;
        wait_for!(array(&status["caches"])?.len() == 1, "{status}");
        Ok(())
    })
    .await?;
    fixture.admin.delete(&fixture.object("it")).await?;
    fixture.settle(&client).await?;
    let query = format!("types=sa&namespace={}&since={since}", fixture.namespace);
    ask(&client, &format!("/informerd/changes?{query}")).await
}

#[tokio::test]
async fn a_wider_cache_goes_on_from_a_narrower_ones_changes() -> Result<()> {
    for is_recorded in [false, true] {
        let answer = widen(is_recorded, false).await?;
        assert_eq!(items(&answer), ["DELETED it", "ADDED it"]);
        assert_eq!(answer["complete"], true, "{answer}");
    }
    Ok(())
}

#[tokio::test]
async fn changes_that_the_narrower_cache_had_yet_to_see_are_known_to_be_missing() -> Result<()> {
    let inherited = widen(false, true).await?;
    assert_eq!(inherited["complete"], false, "{inherited}");
    let recorded = widen(true, true).await?;
    assert_eq!(
        items(&recorded),
        ["DELETED it", "MODIFIED it late", "ADDED it"]
    );
    assert_eq!(recorded["complete"], false, "{recorded}");
    Ok(())
}
