//! `--consistency auto`: a controller's reads are strict, and all others keep their hits.

use crate::support::{Action, FaultFixture, STREAM};
use anyhow::Result;
use futures_util::future::try_join_all;
use informerd_tests::{Client, User, accept, eventually, version, wait_for};

const WRITES: &str = "--allow-writes";

fn called(client: &Client, agent: &str) -> Client {
    client.with_header("user-agent", agent)
}

#[tokio::test]
async fn only_upstream_says_that_an_object_is_missing_wherever_a_caller_can_delete() -> Result<()> {
    for (flags, can_delete) in [
        (&[WRITES][..], true),
        (&["--allow-writes-to=leases"], true),
        (&[], false),
        (&[WRITES, "--consistency=live"], false),
        (&[WRITES, "--read-only-contexts=test"], false),
    ] {
        let fixture = FaultFixture::shared().await?;
        let (_informerd, client) = fixture.start(flags).await?;
        fixture.relay.hold("configmaps");
        fixture.add("owner").await?;
        let owner = fixture.object("owner");
        let answer = client.get(&owner).await?;
        match can_delete {
            true => answer.forwarded("unproven")?.code(200)?,
            false => answer.hit()?.code(404)?,
        };
        let any_version = format!("{owner}?resourceVersion=0");
        client.get(&any_version).await?.hit()?.code(404)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_program_that_watches_reads_the_present_and_others_read_the_cache() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (path, owner) = (&fixture.path, fixture.object("owner"));
    let old = fixture.add("owner").await?;
    let (_informerd, client) = fixture.start(&[WRITES]).await?;
    let watch = fixture
        .watch(&called(&client, "manager/v1 informers"))
        .await?;
    let _terminal = fixture.watch(&called(&client, "kubectl/v1")).await?;

    fixture.relay.hold("configmaps");
    fixture.admin.delete(&owner).await?;
    let new = fixture.add("owner").await?;
    let collector = called(&client, "manager/v1 collector");
    let reads_the_present = async || {
        let object = collector.get(&owner).await?.forwarded("unproven")?;
        assert_eq!(version(&object.json()?), new);
        fixture
            .is_current(&collector.get(path).await?.forwarded("unproven")?)
            .await
    };
    reads_the_present().await?;

    for other in ["poller/v1", "manager2/v1", "kubectl/v1"] {
        let object = called(&client, other).get(&owner).await?.hit()?;
        assert_eq!(version(&object.json()?), old, "{other}");
    }
    collector
        .with_header("accept", accept::TABLE)
        .get(path)
        .await?
        .hit()?;
    for query in ["resourceVersion=0", "keepFields=data"] {
        collector.get(&format!("{path}?{query}")).await?.hit()?;
    }
    drop(collector.watch(&format!("{path}?{STREAM}")).await?.hit()?);

    // It still acts on what the watch has shown, so its hits return only with a later proof.
    drop(watch);
    reads_the_present().await?;
    fixture.relay.release();
    fixture.settle(&collector).await.map(drop)
}

#[tokio::test]
async fn a_large_list_waits_for_a_proof_and_is_forwarded_without_one() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let fill = |number| fixture.add_large(["a", "b", "c", "d"][number], 200_000);
    try_join_all((0..4).map(fill)).await?;
    let (_informerd, client) = fixture.start(&[WRITES]).await?;
    let _watch = fixture.watch(&client).await?;

    eventually("a proof in a busy cluster", || async {
        fixture.touch("a").await?;
        fixture.touch_another_type().await?;
        let list = client.get(&format!("{}?limit=500", fixture.path)).await?;
        fixture.is_current(&list).await.expect("it is never old");
        list.hit()
    })
    .await?;

    fixture.relay.hold("configmaps");
    fixture.add("late").await?;
    let list = client.get(&fixture.path).await?.forwarded("unproven")?;
    fixture.is_current(&list).await
}

#[tokio::test]
async fn a_program_is_also_known_by_its_credential() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let caller = |user, agent| {
        let token = fixture.control_plane.token(user);
        called(&served.informerd.client().with_token(&token), agent)
    };
    let _watch = fixture.watch(&caller(User::Admin, "informer")).await?;
    let it = fixture.object("it");
    for (user, agent) in [(User::Admin, "worker"), (User::Informerd, "informer")] {
        caller(user, agent)
            .get(&it)
            .await?
            .forwarded("unproven")?
            .code(200)?;
    }
    caller(User::Informerd, "worker").get(&it).await?.hit()?;
    Ok(())
}

#[tokio::test]
async fn a_controller_reads_the_present_through_a_chain() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("owner").await?;
    let (inner, _) = fixture.start(&[WRITES]).await?;
    let outer = fixture.chained_to(&inner).arg(WRITES).start().await?;
    let client = outer.client();
    let _watch = fixture.watch(&client).await?;

    fixture.relay.hold("configmaps");
    let written = fixture.touch("owner").await?;
    assert_eq!(
        version(&client.read(&fixture.object("owner")).await?),
        written
    );
    Ok(())
}

#[tokio::test]
async fn a_controller_gets_stale_answers_only_while_it_cannot_delete() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let flags = [WRITES, "--serve-stale=1h", "--max-staleness=2s"];
    let (_informerd, controller) = fixture.start(&flags).await?;
    let _watch = fixture.watch(&controller).await?;
    let (poller, owner) = (called(&controller, "poller"), fixture.object("owner"));
    let is_stale = async |client: &Client, path: &str| {
        let answer = client.get(path).await?.hit()?;
        wait_for!(answer.header("age").is_some(), "it has no age");
        Ok(answer)
    };

    fixture.relay.hold("configmaps");
    fixture.add("owner").await?;
    eventually("the proof to be overdue", || {
        is_stale(&poller, &fixture.path)
    })
    .await?;
    for client in [&controller, &poller] {
        client.get(&owner).await?.forwarded("unproven")?.code(200)?;
    }

    // The controller's delete would still get through.
    fixture.relay.set_rule(|seen| match seen.path() {
        path if path.ends_with("/owner") => Action::Refuse(504),
        _ => Action::Pass,
    });
    let answer = controller.get(&owner).await?;
    answer.forwarded("unproven")?.code(504)?;
    fixture.relay.clear_rule();

    fixture.relay.network.unplug();
    is_stale(&controller, &owner).await?.code(404)?;
    is_stale(&controller, &fixture.path).await?.code(200)?;
    fixture.relay.network.freeze();
    is_stale(&controller, &fixture.path).await?.code(200)?;
    Ok(())
}
