//! Random queries on random objects. Set `TESTBED_SEED` to a number for another run.

use super::{
    oracle::{self, PATHS, Path},
    url,
};
use crate::{
    properties::random::Random,
    support::{Fixture, array, text, warm},
};
use anyhow::Result;
use futures_util::future::try_join_all;
use informerd_tests::{Client, query, samples::Widgets, version};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const OBJECTS: usize = 40;
const OPERATORS: [&str; 7] = ["=", "!=", "<", "<=", ">", ">=", "~"];
const TEXTS: [&str; 18] = [
    "-3",
    "0.5",
    "500m",
    "9",
    "10",
    "1e1",
    "1k",
    "1Ki",
    "1024",
    "2026-01-01T00:00:00Z",
    "2026-01-01T01:00:00+01:00",
    "2026-01-01T00:30:00+02:00",
    "",
    "true",
    "Web",
    "web-1",
    "w2",
    "É&é",
];

fn value(random: &mut Random) -> Value {
    match random.pick(&["text", "text", "text", "other", "other", "awkward"]) {
        "text" => random.pick(&TEXTS).into(),
        "other" => random.pick(&[
            json!(9),
            json!(10),
            json!(0.5),
            json!(true),
            json!({"n": 1}),
        ]),
        _ => random.text().into(),
    }
}

fn widget(widgets: &Widgets, name: &str, random: &mut Random) -> Value {
    let part = |it: &mut Random| json!({"type": it.pick(&["a", "b"]), "n": value(it)});
    let spec = json!({
        "one": random.chance(80).then(|| value(random)),
        "list": random.several(3, value),
        "map": {"x": value(random), "y": random.chance(50).then(|| value(random))},
        "parts": random.several(3, part),
    });
    let mut object = widgets.object(name, json!({"tier": random.pick(&["a", "b"])}), spec);
    // A custom resource's members are in alphabetical order, so this one is before the metadata.
    object["before"] = value(random);
    if random.chance(70) {
        object["metadata"]["annotations"] = json!({"a.test/b": random.pick(&TEXTS)});
    }
    object
}

/// Selectors, and at least one condition.
struct Selection {
    /// The plain list that has the selectors alone.
    plain: String,
    conditions: Vec<(Path, &'static str, &'static str)>,
}

impl Selection {
    fn new(path: &str, random: &mut Random) -> Self {
        let condition = |it: &mut Random| (it.pick(&PATHS), it.pick(&OPERATORS), it.pick(&TEXTS));
        let selector = random.pick(&[
            "labelSelector=",
            "labelSelector=",
            "labelSelector=tier=a",
            "fieldSelector=metadata.name!=w1",
        ]);
        let mut conditions = random.several(1, condition);
        conditions.push(condition(random));
        let plain = url(path, &[selector]);
        Self { plain, conditions }
    }

    fn url(&self) -> String {
        let each = self.conditions.iter();
        let each =
            each.map(|(path, operator, operand)| format!("where={}{operator}{operand}", path.0));
        url(&self.plain, &Vec::from_iter(each))
    }

    async fn expected(&self, admin: &Client) -> Result<Vec<Value>> {
        let mut objects = array(&admin.read(&self.plain).await?["items"])?.to_vec();
        for &(path, operator, operand) in &self.conditions {
            objects.retain(|object| oracle::meets(object, path, operator, operand));
        }
        Ok(objects)
    }
}

/// The entries under `member` of all pages, each of which must be full if another follows.
async fn pages(client: &Client, url: &str, member: &str, limit: usize) -> Result<Vec<Value>> {
    let (first, mut entries) = (format!("{url}&limit={limit}"), Vec::new());
    let mut next = Some(first.clone());
    while let Some(url) = next {
        let page = client.get(&url).await?.hit()?;
        next = page.token()?.map(|it| query::with(&first, "continue", &it));
        let page = array(&page.json()?[member])?.to_vec();
        assert!(next.is_none() || page.len() == limit, "{url}");
        assert!(limit == 0 || page.len() <= limit, "{url}");
        entries.extend(page);
    }
    Ok(entries)
}

async fn filled(fixture: &Fixture, random: &mut Random) -> Result<(&'static Widgets, String)> {
    let widgets = fixture.widgets().await?;
    let path = widgets.within(&fixture.namespace);
    let objects = (0..OBJECTS).map(|index| widget(widgets, &format!("w{index}"), random));
    fixture.fill(&path, Vec::from_iter(objects)).await?;
    Ok((widgets, path))
}

#[tokio::test]
async fn lists_are_the_plain_list_filtered_sorted_and_counted() -> Result<()> {
    let (fixture, random) = (Fixture::new().await?, &mut Random::new(16)?);
    let (widgets, path) = filled(&fixture, random).await?;
    let mut narrowed = 0;
    for flags in [&[][..], &["--compact"]] {
        let served = fixture.serve(&widgets.resource(), flags).await?;
        for _ in 0..150 {
            let mut selection = Selection::new(&path, random);
            let order = random.pick(&["", "sortBy=", "sortBy=-", "countBy="]);
            if !order.is_empty() && random.chance(50) {
                selection.conditions.clear();
            }
            let mut expected = selection.expected(&fixture.admin).await?;
            narrowed += usize::from((1..OBJECTS / 3).contains(&expected.len()));
            let (by, mut member) = (random.pick(&PATHS), "items");
            match order {
                "" => {}
                "countBy=" => (expected, member) = (oracle::count(&expected, by), "counts"),
                _ => oracle::sort(&mut expected, by, order.ends_with('-')),
            }
            let order = (!order.is_empty()).then(|| format!("{order}{}", by.0));
            let url = url(&selection.url(), order.as_slice());
            let limit = random.pick(&[0, 0, 3, 10, OBJECTS]);
            let found = pages(&served.proxy, &url, member, limit).await?;
            assert_eq!(found, expected, "{url}, limit {limit}");
        }
    }
    assert!(narrowed > 30, "only {narrowed} queries told much apart");
    Ok(())
}

#[tokio::test]
async fn a_watcher_ends_up_with_the_plain_list_filtered() -> Result<()> {
    let (fixture, random) = (Fixture::new().await?, &mut Random::new(17)?);
    let (widgets, path) = filled(&fixture, random).await?;
    let served = fixture.serve(&widgets.resource(), &[]).await?;
    let by_name = |objects: &[Value]| {
        let entry = |it: &Value| Ok((text(&it["metadata"]["name"])?.to_owned(), it.clone()));
        objects
            .iter()
            .map(entry)
            .collect::<Result<BTreeMap<_, _>>>()
    };
    let mut watches = Vec::new();
    for _ in 0..20 {
        let selection = Selection::new(&path, random);
        let list = served.proxy.get(&selection.url()).await?.hit()?.json()?;
        watches.push((selection, version(&list), by_name(array(&list["items"])?)?));
    }

    let mut last = 0;
    for _ in 0..60 {
        let name = format!("w{}", random.pick(&Vec::from_iter(0..OBJECTS)));
        let (object, mut new) = (format!("{path}/{name}"), widget(widgets, &name, random));
        last = version(&if random.chance(20) {
            fixture.admin.delete(&object).await?;
            fixture.admin.create(&path, &new).await?
        } else {
            let old = fixture.admin.read(&object).await?;
            new["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
            fixture.admin.replace(&object, &new).await?
        });
    }
    let reached = format!("{path}?resourceVersion={last}&countBy=kind");
    warm(&served.proxy, &reached).await?;

    let check = async |(selection, from, mut held): (Selection, u64, BTreeMap<_, _>)| {
        let url = selection.url() + &format!("&watch=true&resourceVersion={from}&timeoutSeconds=3");
        for event in served.proxy.watch(&url).await?.hit()?.finish().await? {
            let name = text(&event.object["metadata"]["name"])?.to_owned();
            let before = match &*event.kind {
                "DELETED" => held.remove(&name),
                _ => held.insert(name, event.object.clone()),
            };
            assert_eq!(before.is_none(), event.kind == "ADDED", "{url}: {event:?}");
        }
        let expected = by_name(&selection.expected(&fixture.admin).await?)?;
        assert_eq!(held, expected, "{url}");
        anyhow::Ok(())
    };
    try_join_all(watches.into_iter().map(check)).await.map(drop)
}
