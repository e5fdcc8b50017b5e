//! The read API under `/informerd/at/TIME`.

use crate::support::{Moment, Recording, ask, at, items, time};
use anyhow::{Context, Result, ensure};
use http::Method;
use informerd_tests::{
    Client, OrWait, accept, array, eventually, mask,
    query::{self, STREAM},
    same_bytes,
    samples::{self, CRDS},
    text, version, wait_for,
};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::{Value, json};

#[tokio::test]
async fn each_read_is_the_apiservers_of_that_time_and_reaches_no_one() -> Result<()> {
    let fixture = Recording::new().await?;
    let [config_maps, widgets] = fixture.both(&["a", "b", "c"]).await?;
    let resources = format!("cm,{}", fixture.widgets().await?.resource());
    let builder = fixture.recorded(fixture.informerd()).arg("--allow-writes");
    let builder = builder.args(["--resource", &resources, "-n", &fixture.namespace]);
    let (_informerd, client) = fixture.run(builder).await?;
    let time = Moment::recorded(&fixture.admin, &client, &widgets);
    let time = time.await?.time;

    let mut answers = Vec::new();
    for path in [&config_maps, &widgets] {
        let reads = [
            format!("{path}/a"),
            format!("{path}/later"),
            format!("{path}?pretty=true"),
            query::labels(path, "name in (a,later,c)"),
            query::fields(path, "metadata.name!=b"),
        ];
        for read in reads {
            let metadata = match read.contains('?') {
                true => accept::metadata_list(accept::JSON),
                false => accept::metadata(accept::JSON),
            };
            for accept in [accept::JSON, accept::TABLE, &metadata] {
                let admin = fixture.admin.with_header("accept", accept);
                answers.push((read.clone(), accept.to_owned(), admin.get(&read).await?));
            }
        }
        fixture.admin.delete(&format!("{path}/a")).await?;
        fixture.label(&format!("{path}/c"), "name", "d").await?;
        let later = fixture.either(path, "later").await?;
        fixture.admin.create(path, &later).await?;
        Moment::recorded(&fixture.admin, &client, path).await?;
    }

    for (read, accept, then) in answers {
        let client = client.with_header("accept", &accept);
        let answer = client.get(&at(time, &read)).await?.hit()?;
        let answer = answer.code(then.status.as_u16())?;
        let [expected, found] = [&then, &answer].map(|it| mask::ages(&mask::list(&it.body)));
        same_bytes(&expected, &found).with_context(|| format!("{read} as {accept}"))?;
    }
    for path in [&config_maps, &widgets] {
        let first = client.get(&at(time, &format!("{path}?limit=2"))).await?;
        let token = first.token()?.context("no token")?;
        let rest = query::with(&format!("{path}?limit=2"), "continue", &token);
        let rest = client.get(&at(time, &rest)).await?;
        assert_eq!([first.names()?, rest.names()?].concat(), ["a", "b", "c"]);
        assert_eq!(rest.token()?, None);
    }
    let typed = client.with_header("accept", accept::PROTOBUF_OR_JSON);
    let list = typed.get(&at(time, &config_maps)).await?;
    assert_eq!(list.names()?, ["a", "b", "c"]);

    let object = samples::config_map("refused", json!({}));
    for (method, path) in [
        (Method::POST, config_maps.clone()),
        (Method::PUT, fixture.object("b")),
        (Method::PATCH, fixture.object("b")),
        (Method::DELETE, fixture.object("b")),
        (Method::DELETE, config_maps.clone()),
    ] {
        let path = at(time, &path);
        client.send(method, &path, Some(&object)).await?.code(403)?;
    }
    let pods = fixture.core("pods");
    for path in [&pods, &format!("{pods}/a/log"), "/openapi/v2", "/healthz"] {
        client.get(&at(time, path)).await?.code(410)?;
    }
    let strict = client.with_header("cache-control", "no-cache");
    let list = strict.get(&at(time, &config_maps)).await?;
    assert_eq!(list.names()?, ["a", "b", "c"]);

    let audit = fixture.control_plane.audit();
    let forwarded = audit.by_agent(client.user_agent())?;
    ensure!(forwarded.is_empty(), "{forwarded:?}");
    client.get(&pods).await?.success()?;
    assert_eq!(audit.by_agent(client.user_agent())?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn ages_and_now_are_those_of_the_moment() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.config_maps(&["a", "b"]).await?;
    fixture.label(&fixture.object("a"), "name", "z").await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    let moment = fixture.moment(&client).await?;
    let object = fixture.admin.read(&fixture.object("b")).await?;
    let created = time(&object["metadata"]["creationTimestamp"])?;
    let age = moment.time.duration_since(created).as_secs();
    fixture.admin.delete(&fixture.object("a")).await?;

    let older = format!("metadata.creationTimestamp<now-{}s", age + 2);
    let older = query::with(&query::labels(&fixture.path, "name=b"), "where", &older);
    eventually("it to have aged", || async {
        wait_for!(client.get(&older).await?.success()?.names()? == ["b"]);
        Ok(())
    })
    .await?;
    assert!(
        client
            .get(&at(moment.time, &older))
            .await?
            .names()?
            .is_empty()
    );
    let tables = client.with_header("accept", accept::TABLE);
    let table = tables.read(&at(moment.time, &fixture.object("b"))).await?;
    assert_eq!(table["rows"][0]["cells"][2], format!("{age}s"));

    let then = |query: &str| at(moment.time, &format!("{}?{query}", fixture.path));
    for (query, expected) in [
        (
            "where=metadata.creationTimestamp%3Enow-20m",
            &["a", "b"][..],
        ),
        ("where=data.name%3Da", &["a"]),
        ("sortBy=metadata.labels.name", &["b", "a"]),
    ] {
        assert_eq!(client.get(&then(query)).await?.names()?, expected);
    }
    let counts = client.read(&then("countBy=metadata.labels.name")).await?;
    assert_eq!(array(&counts["counts"])?.len(), 2, "{counts}");
    Ok(())
}

#[tokio::test]
async fn search_and_tree_find_what_is_gone() -> Result<()> {
    let fixture = Recording::new().await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    fixture.add("shop").await?;
    fixture.add_owned("shop-child", "shop").await?;
    let time = fixture.moment(&client).await?.time;
    fixture.admin.delete(&fixture.path).await?;
    fixture.add("shop-later").await?;
    let later = fixture.moment(&client).await?.time;

    let namespace = &fixture.namespace;
    let search = format!("/informerd/search?q=shop&types=cm&namespace={namespace}");
    let found = ask(&client, &at(time, &search)).await?;
    assert_eq!(items(&found), ["shop", "shop-child"]);
    assert_eq!(found["complete"], true);
    let tree = format!("/informerd/tree?type=cm&name=shop&namespace={namespace}");
    let found = ask(&client, &at(time, &tree)).await?;
    assert_eq!(found["items"][0]["children"][0]["name"], "shop-child");
    client.get(&at(later, &tree)).await?.code(404)?;
    let pods = search.replace("types=cm", "types=pods");
    client.get(&at(time, &pods)).await?.code(410).map(drop)
}

#[tokio::test]
async fn a_watch_sends_the_state_and_stays_quiet() -> Result<()> {
    let fixture = Recording::new().await?;
    fixture.config_maps(&["a", "b"]).await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    let moment = fixture.moment(&client).await?;
    fixture.add("before-the-watch").await?;
    let list = client.read(&at(moment.time, &fixture.path)).await?;
    let resumed = format!("watch=true&resourceVersion={}", version(&list));

    let mut watches = Vec::new();
    for (query, expected) in [
        ("watch=true", &["ADDED a", "ADDED b"][..]),
        (STREAM, &["ADDED a", "ADDED b", "BOOKMARK"]),
        (&resumed, &[]),
    ] {
        let path = format!("{}?{query}&timeoutSeconds=3", fixture.path);
        watches.push((
            client.watch(&at(moment.time, &path)).await?.hit()?,
            expected,
        ));
    }
    fixture.touch("a").await?;
    fixture.moment(&client).await?;
    for (mut watch, expected) in watches {
        let mut events = Vec::new();
        while let Some(event) = watch.next_change().await? {
            events.push(event.summary());
        }
        assert_eq!(events, expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_custom_type_is_as_it_was_before_it_changed_or_went() -> Result<()> {
    let fixture = Recording::new().await?;
    let widgets = fixture.custom_widgets(|_| ()).await?;
    let (path, crd) = (
        widgets.within(&fixture.namespace),
        format!("{CRDS}/{}", widgets.resource()),
    );
    let widget = widgets.object("w", json!({}), json!({"color": "red"}));
    fixture.admin.create(&path, &widget).await?;
    let builder = fixture.recording(&format!("cm,{}", widgets.resource()));
    let (_informerd, client) = fixture.run(builder).await?;
    let api = format!("/apis/{}/v1", widgets.group);
    let [admin, tables] =
        [&fixture.admin, &client].map(|it| it.with_header("accept", accept::TABLE));

    let first = moment_of(&admin, &tables, &[&api, &path]).await?;
    let mut definition = fixture.admin.read(&crd).await?;
    definition["spec"]["names"]["shortNames"] = json!(["wd"]);
    definition["spec"]["versions"][0]["additionalPrinterColumns"] =
        json!([{"name": "Color", "type": "string", "jsonPath": ".spec.color"}]);
    fixture.admin.replace(&crd, &definition).await?;
    eventually("the new definition", || async {
        wait_for!(admin.get(&api).await?.text().contains("\"wd\""));
        wait_for!(admin.get(&path).await?.text().contains("Color"));
        Ok(())
    })
    .await?;
    let second = moment_of(&admin, &tables, &[&api, &path]).await?;
    let since = second[0].time;
    fixture.admin.delete(&crd).await?;
    eventually("the type to be gone", || async {
        client.get(&at(Timestamp::now(), &api)).await?.code(410)?;
        client.get(&at(Timestamp::now(), &path)).await?.code(410)
    })
    .await?;

    for moment in first.iter().chain(&second) {
        moment.check(&tables).await?;
    }
    let aggregated = client.with_header("accept", accept::DISCOVERY);
    let groups = aggregated.get(&at(since, "/apis")).await?.success()?;
    ensure!(groups.text().contains(&widgets.group));
    let release = client.get(&at(since, "/version")).await?;
    same_bytes(&fixture.admin.get("/version").await?.body, &release.body)?;
    let (resource, namespace) = (widgets.resource(), &fixture.namespace);
    let changes = format!("/informerd/changes?types={resource}&namespace={namespace}");
    let changes = items(&ask(&client, &changes).await?);
    assert_eq!(changes, ["DELETED w"]);
    Ok(())
}

/// Waits for a time at which the record has the apiserver's answer to each of `paths`.
async fn moment_of(admin: &Client, client: &Client, paths: &[&str]) -> Result<Vec<Moment>> {
    eventually("the record to have the present", || async {
        let (time, mut moments) = (Timestamp::now(), Vec::new());
        for path in paths {
            let (list, path) = (admin.get(path).await?.success()?.body, (*path).to_owned());
            let moment = Moment { time, path, list };
            moment.check(client).await.or_wait()?;
            moments.push(moment);
        }
        Ok(moments)
    })
    .await
}

#[tokio::test]
async fn a_time_that_was_not_recorded_names_the_nearest_that_were() -> Result<()> {
    let fixture = Recording::new().await?;
    let before = Timestamp::now();
    fixture.add("early").await?;
    fixture.start(&[]).await?.0.terminate().await?;
    let between = Timestamp::now();
    fixture.add("late").await?;
    let (_informerd, client) = fixture.start(&[]).await?;

    let times = Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z")?;
    let (first, second) = (&["early"][..], &["early", "late"][..]);
    for (time, expected) in [
        (before, &[first][..]),
        (between, &[first, second]),
        (Timestamp::now() + SignedDuration::from_hours(1), &[second]),
        ("0001-01-01T00:00:00Z".parse()?, &[first]),
        ("9999-01-01T00:00:00Z".parse()?, &[second]),
    ] {
        let status: Value = client
            .get(&at(time, &fixture.path))
            .await?
            .code(410)?
            .json()?;
        let (_, nearest) = text(&status["message"])?
            .split_once("nearest")
            .context("no times")?;
        let mut found = Vec::new();
        for time in times.find_iter(nearest) {
            let path = at(time.as_str().parse()?, &fixture.path);
            found.push(client.get(&path).await?.names()?);
        }
        assert_eq!(found, expected, "{status}");
    }
    for time in ["20m", "2026-03-01", "2026-13-01T00:00:00Z", "%ff%00", ""] {
        let path = format!("/informerd/at/{time}{}", fixture.path);
        let answer = client.get(&path).await?.code(400)?;
        ensure!(answer.text().contains("is no time like"), "{answer}");
    }
    let zoned = fixture.moment(&client).await?.time;
    let zoned = zoned.display_with_offset(jiff::tz::offset(2));
    let path = format!("/informerd/at/{zoned}{}", fixture.path);
    assert_eq!(client.get(&path).await?.names()?, second);

    let plain = fixture.caching("configmaps").start().await?;
    let answer = plain.client().get(&at(between, &fixture.path)).await?;
    ensure!(answer.code(410)?.text().contains("--record"));
    Ok(())
}
