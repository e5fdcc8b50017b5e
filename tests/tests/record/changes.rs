//! The parameters of `/informerd/changes`, and `/informerd/diff`.

use crate::support::{Lines, Moment, Recording, ask, at, items, time};
use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{Client, array, samples, unique};
use jiff::Timestamp;
use serde_json::json;

#[tokio::test]
async fn the_record_and_the_histories_answer_alike() -> Result<()> {
    let fixture = Recording::new().await?;
    let recorded = fixture.recording("cm,pods").start().await?;
    let plain = fixture.caching("cm,pods").start().await?;
    let (clients, pods) = ([recorded.client(), plain.client()], fixture.core("pods"));
    let settle = async || {
        for path in [&fixture.path, &pods] {
            let moment = Moment::recorded(&fixture.admin, &clients[0], path).await?;
            moment.until_cached(&clients[1]).await?;
        }
        anyhow::Ok(Timestamp::now())
    };
    let since = settle().await?;
    fixture.add("top").await?;
    fixture.add_owned("child", "top").await?;
    fixture.add_owned("grandchild", "child").await?;
    let pod = samples::pod("web", json!({}));
    fixture.admin.create(&pods, &pod).await?;
    let halfway = settle().await?;
    let status = json!({"status": {"phase": "Running"}});
    let path = format!("{pods}/web/status?fieldManager=kubelet");
    fixture.admin.patch(&path, &status).await?;
    settle().await?;
    let path = format!("{}?fieldManager=kubectl-edit", fixture.object("child"));
    let edited = fixture.admin.patch(&path, &samples::change()).await?;
    fixture.admin.delete(&fixture.object("child")).await?;
    settle().await?;

    let base = format!("/informerd/changes?namespace={}", fixture.namespace);
    let family = [
        "DELETED child",
        "MODIFIED child",
        "ADDED grandchild",
        "ADDED child",
        "ADDED top",
    ];
    for client in &clients {
        let changes = async |more: &str| ask(client, &format!("{base}&since={since}{more}")).await;
        for (more, expected) in [
            ("&type=cm&name=top", &family[..]),
            ("&type=cm&name=child", &family[..4]),
            ("&types=cm&name=top", &["ADDED top"]),
            ("&types=cm&limit=2", &family[..2]),
            ("&types=pods", &["MODIFIED web", "ADDED web"]),
            ("&types=pods&fold=true", &["ADDED web"]),
            (&format!("&types=cm&until={halfway}"), &family[2..]),
            ("&manager=kubelet", &["MODIFIED web"]),
            ("&manager=kubectl-edit", &["MODIFIED child"]),
        ] {
            assert_eq!(items(&changes(more).await?), expected, "{more}");
        }
        let folded = changes("&fold=true").await?;
        let mut shown = items(&folded);
        shown.sort();
        assert_eq!(shown, ["ADDED top", "ADDED web", "MODIFIED child"]);
        let counts = [0, 1].map(|index| folded["covered"][index]["folded"].as_u64());
        assert_eq!(counts, [Some(3), Some(1)], "{folded}");

        let all = changes("&types=cm").await?;
        assert_eq!(all["complete"], true, "{all}");
        let [deleted, modified] = [&all["items"][0], &all["items"][1]];
        assert_eq!(
            deleted["object"]["metadata"]["labels"],
            edited["metadata"]["labels"]
        );
        assert_eq!(modified["uid"], edited["metadata"]["uid"]);
        assert_eq!(
            modified["resourceVersion"],
            edited["metadata"]["resourceVersion"]
        );
        assert_eq!(modified["diff"][0]["path"], "metadata.labels.change");
        for bad in [
            format!("since={halfway}&until={since}"),
            "until=soon".into(),
            "type=cm".into(),
            "type=cm&types=cm&name=top".into(),
            "fold=perhaps".into(),
        ] {
            client.get(&format!("{base}&{bad}")).await?.code(400)?;
        }
    }
    let then = ask(&clients[0], &at(halfway, &format!("{base}&types=cm"))).await?;
    assert_eq!(items(&then), family[2..]);
    Ok(())
}

/// The record is read in pages of 512 changes.
#[tokio::test]
async fn many_changes_come_once_each_under_any_limit() -> Result<()> {
    const COUNT: usize = 600;
    let fixture = Recording::new().await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    let since = Timestamp::now();
    let names = Vec::from_iter((0..COUNT).map(|_| unique("many")));
    let added = stream::iter(&names).map(|it| fixture.add(it)).buffered(8);
    let mut versions: Vec<u64> = added.try_collect().await?;
    versions.sort_by(|a, b| b.cmp(a));
    let until = fixture.moment(&client).await?.time;

    for limit in [511, 512, 513, COUNT, COUNT + 1] {
        let answer = fixture.changes(&client, &format!("&limit={limit}")).await?;
        let version = |it: &serde_json::Value| it["resourceVersion"].as_str()?.parse().ok();
        let found: Vec<u64> = array(&answer["items"])?.iter().flat_map(version).collect();
        assert_eq!(found, versions[..limit.min(COUNT)]);
        assert_eq!(answer["truncated"], limit < COUNT);
    }
    let query = fixture.about_changes(&format!("&since={since}&until={until}"));
    let mut lines = Lines::open(&client, &query).await?;
    while let Some(line) = lines.next().await? {
        let expected = versions.pop().map(|it| it.to_string());
        assert_eq!(line["resourceVersion"].as_str(), expected.as_deref());
        ensure!(time(&line["time"])? <= until);
    }
    assert!(versions.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_diff_is_the_net_difference_also_across_a_gap() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture
        .config_maps(&["changed", "gone", "kept", "undone"])
        .await?;
    let (informerd, client) = fixture.start(&[]).await?;
    let since = fixture.moment(&client).await?.time;
    fixture
        .label(&fixture.object("changed"), "name", "once")
        .await?;
    fixture
        .label(&fixture.object("undone"), "name", "briefly")
        .await?;
    fixture.add("brief").await?;
    let halfway = fixture.moment(&client).await?.time;
    informerd.terminate().await?;
    let unseen = Timestamp::now();
    fixture
        .label(&fixture.object("changed"), "name", "twice")
        .await?;
    fixture
        .label(&fixture.object("undone"), "name", "undone")
        .await?;
    for name in ["brief", "gone"] {
        fixture.admin.delete(&fixture.object(name)).await?;
    }
    fixture.add_owned("new", "kept").await?;
    let (_informerd, client) = fixture.start(&[]).await?;

    let base = format!("/informerd/diff?namespace={}", fixture.namespace);
    let whole = ask(&client, &format!("{base}&types=cm&since={since}")).await?;
    assert_eq!(
        differing(&whole),
        ["MODIFIED changed", "DELETED gone", "ADDED new"]
    );
    let expected = json!([{"path": "metadata.labels.name", "old": "changed", "new": "twice"}]);
    assert_eq!(whole["items"][0]["diff"], expected);
    assert_eq!(whole["items"][1]["object"]["data"]["name"], "gone");
    assert_eq!(whole["complete"], true);
    let diff = async |client: &Client, more: String| {
        anyhow::Ok(differing(&ask(client, &format!("{base}&{more}")).await?))
    };
    assert_eq!(
        diff(&client, format!("since={since}&until={halfway}")).await?,
        ["ADDED brief", "MODIFIED changed", "MODIFIED undone"]
    );
    let beyond = format!("{base}&since={since}&until={}", Timestamp::now());
    assert_eq!(
        differing(&ask(&client, &at(halfway, &beyond)).await?),
        ["ADDED brief", "MODIFIED changed", "MODIFIED undone"]
    );
    let family = format!("since={since}&type=cm&name=kept");
    assert_eq!(diff(&client, family).await?, ["ADDED new"]);
    for (more, code) in [
        (format!("since={unseen}"), 410),
        (format!("since={since}&until={unseen}"), 410),
        (format!("since={since}&until={halfway}&types=pods"), 410),
        (format!("since={halfway}&until={since}"), 400),
        ("types=cm".into(), 400),
    ] {
        client.get(&format!("{base}&{more}")).await?.code(code)?;
    }
    Ok(())
}

fn differing(diff: &serde_json::Value) -> Vec<String> {
    items(diff)
        .iter()
        .map(|it| it.replace(" late", ""))
        .collect()
}
