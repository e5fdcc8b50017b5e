//! Random objects, writes, selectors, pages and watches, each held against the apiserver.
//!
//! Runs are the same every time. Set `TESTBED_SEED` to a number for another.

pub(crate) mod random;
mod world;

use self::{random::Random, world::World};
use crate::support::{Fixture, accept};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{query, version};

#[tokio::test]
async fn lists_and_pages_after_any_writes() -> Result<()> {
    // Whether a full page has a token depends on other tests' objects too.
    let fixture = Fixture::alone().await?;
    let mut random = Random::new(1)?;
    let mut world = World::new(&fixture, &mut random).await?;
    let served = fixture.serve(&world.resources(), &[]).await?;
    let metadata = [accept::JSON, accept::PROTOBUF].map(accept::metadata_list);
    let forms = [
        accept::JSON,
        accept::JSON,
        accept::TABLE,
        &metadata[0],
        &metadata[1],
    ];

    let mut nonempty = 0;
    for _ in 0..5 {
        world.write(&mut random, 16).await?;
        for path in world.everything() {
            served.settle(&path).await?;
        }
        served
            .hits((0..8).map(|_| world.any_object(&mut random)))
            .await?;

        let lists: Vec<_> = (0..16)
            .map(|_| {
                (
                    random.pick(&forms),
                    world.any_list(&mut random),
                    random.pick(&[0, 0, 1, 2, 3, 5]),
                )
            })
            .collect();
        let checks = lists.iter().map(async |(form, path, limit)| {
            let pages = served.with_header("accept", form).pages(path, *limit).await;
            pages.with_context(|| format!("as {form}"))
        });
        let answers = try_join_all(checks).await?;
        nonempty += answers
            .iter()
            .filter(|pages| pages[0].text().contains(&fixture.namespace))
            .count();
    }
    ensure!(nonempty >= 20, "only {nonempty} lists held anything");
    Ok(())
}

#[tokio::test]
async fn a_paged_list_ignores_writes_between_its_pages() -> Result<()> {
    let fixture = Fixture::new().await?;
    let mut random = Random::new(2)?;
    let mut world = World::new(&fixture, &mut random).await?;
    let served = fixture.serve(&world.resources(), &[]).await?;

    for path in world.everything() {
        served.settle(&path).await?;
        let mut page = served.hit(&format!("{path}&limit=2")).await?;
        let at = version(&page.json()?);
        let mut names = page.names()?;
        while let Some(token) = page.token()? {
            world.write(&mut random, 4).await?;
            let next = format!("{path}&limit={}&continue={token}", random.pick(&[1, 2, 3]));
            page = match random.chance(70) {
                true => served.hit(&next).await?,
                false => served.direct.get(&next).await?,
            };
            names.extend(page.names()?);
        }
        let whole = format!("{path}&resourceVersion={at}&resourceVersionMatch=Exact");
        assert_eq!(names, served.hit(&whole).await?.names()?);
    }
    Ok(())
}

#[tokio::test]
async fn watches_see_the_same_events_of_any_writes() -> Result<()> {
    let fixture = Fixture::new().await?;
    let mut random = Random::new(3)?;
    let mut world = World::new(&fixture, &mut random).await?;
    let served = fixture.serve(&world.resources(), &[]).await?;
    let metadata = [accept::JSON, accept::PROTOBUF].map(accept::metadata);
    let forms = [
        accept::JSON,
        accept::JSON,
        accept::TABLE,
        &metadata[0],
        &metadata[1],
    ];

    let mut watches = Vec::new();
    let mut past = Vec::new();
    for _ in 0..4 {
        for path in world.everything() {
            served.settle(&path).await?;
        }
        past.push(fixture.version(&fixture.core("pods")).await?);
        for _ in 0..8 {
            let form = random.pick(&forms);
            let asking = served.with_header("accept", form);
            // If its first event is a live one, the apiserver may leave a Table's columns out.
            let start = match form != accept::TABLE && random.chance(60) {
                true => format!("watch=true&resourceVersion={}", random.pick(&past)),
                false => random
                    .pick(&["watch=true", asking.state_query()])
                    .to_owned(),
            };
            let (list, last) = world.any_watchable_list(&mut random).await?;
            watches.push((asking.watch(&format!("{list}&{start}")).await?, last));
        }
        world.write(&mut random, 25).await?;
    }

    world.remove_sentinels().await?;
    let mut events = 0;
    for (mut watch, last) in watches {
        while watch.next().await?.context("both ended")?.summary() != last {
            events += 1;
        }
    }
    ensure!(events >= 100, "only {events} events were compared");
    Ok(())
}

#[tokio::test]
async fn any_text_as_a_selector_gets_the_same_answer() -> Result<()> {
    let fixture = Fixture::new().await?;
    let mut random = Random::new(4)?;
    let world = World::new(&fixture, &mut random).await?;
    let served = fixture.serve(&world.resources(), &[]).await?;
    let pods = fixture.core("pods?resourceVersion=0");

    let (mut hits, mut errors) = (0, 0);
    for _ in 0..300 {
        let path = match random.chance(70) {
            true => query::labels(&pods, &random.mangled_label_selector()),
            false => query::fields(&pods, &random.mangled_field_selector()),
        };
        let answer = served.same(&path).await?;
        hits += usize::from(answer.is_hit());
        errors += usize::from(answer.status == 400);
    }
    ensure!(
        hits >= 50 && errors >= 50,
        "{hits} hits and {errors} errors"
    );
    Ok(())
}
