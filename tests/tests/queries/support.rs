use anyhow::Result;
use informerd_tests::{Client, array, eventually, fixture::Fixture, text, wait_for};
use serde_json::{Value, json};

/// The answer to `/informerd/QUERY`, once it is no longer a 429.
pub(crate) async fn ask(client: &Client, query: &str) -> Result<Value> {
    let path = format!("/informerd/{query}");
    let response = eventually("an answer", || async {
        let response = client.get(&path).await?;
        wait_for!(response.status != 429, "{response}");
        Ok(response)
    });
    response.await?.success()?.json()
}

/// For each entry of `list`, the strings under `keys`, with spaces between them.
pub(crate) fn lines(list: &Value, keys: &[&str]) -> Vec<String> {
    let line = |entry: &Value| {
        let words = keys.iter().filter_map(|key| entry[key].as_str());
        Vec::from_iter(words).join(" ")
    };
    array(list).expect("a list").iter().map(line).collect()
}

pub(crate) fn names(answer: &Value) -> Vec<String> {
    lines(&answer["items"], &["name"])
}

pub(crate) fn covered(answer: &Value) -> Vec<String> {
    lines(&answer["covered"], &["type", "namespace"])
}

pub(crate) fn skipped(answer: &Value) -> Vec<String> {
    lines(&answer["skipped"], &["type", "namespace", "reason"])
}

/// `TESTBED_SEED` varies the cases.
pub(crate) fn random() -> fastrand::Rng {
    let seed = std::env::var("TESTBED_SEED").map_or(1, |it| it.parse().expect("a number"));
    println!("TESTBED_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

pub(crate) fn pick<'a, T>(random: &mut fastrand::Rng, choices: &'a [T]) -> &'a T {
    &choices[random.usize(..choices.len())]
}

pub(crate) fn owner_references(owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| {
        json!({
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"],
        })
    };
    owners.iter().map(reference).collect()
}

pub(crate) async fn create_owned(
    fixture: &Fixture<'_>,
    collection: &str,
    mut object: Value,
    owners: &[&Value],
) -> Result<Value> {
    object["metadata"]["ownerReferences"] = owner_references(owners);
    fixture.admin.create(collection, &object).await
}

pub(crate) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"]).expect("a name")
}
