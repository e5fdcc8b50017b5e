use super::*;
use std::sync::atomic::Ordering::Relaxed;

const OPERATOR: Option<Sponsor> = Some(Sponsor::Operator);

fn hit(products: &Products, agent: &str, sponsor: Option<Sponsor>) -> Meter {
    let client = ClientStats::default();
    products.record(&client, agent.as_bytes(), Outcome::Hit, || sponsor)
}

fn flood(products: &Products, prefix: &str, sponsor: Option<Sponsor>) {
    for number in 0..1000 {
        hit(products, &format!("{prefix}-{number}/1.0"), sponsor);
    }
}

fn hits(products: &Products, name: &str) -> Option<u64> {
    let (_, usage) = products.all().into_iter().find(|it| &*it.0 == name)?;
    Some(usage.by_outcome()[0].1.requests.load(Relaxed))
}

#[test]
fn a_name_is_a_short_plain_word() {
    let long = "x".repeat(200);
    for (agent, expected) in [
        ("kubectl/v1.34.3 (linux/amd64)", Some("kubectl")),
        ("kube-scheduler/v1.34.3/leader", Some("kube-scheduler")),
        ("Prometheus 2.34", Some("Prometheus")),
        (&long, Some(&long[..MAX_NAME_BYTES])),
        ("", None),
        ("/v1", None),
        ("other/v1", None),
        ("system:serviceaccount:shop:web", None),
        ("alice@example.com", None),
        ("a\"}\\n<b>", None),
        ("é", None),
    ] {
        assert_eq!(name(agent.as_bytes()), expected, "{agent}");
    }
}

#[test]
fn the_names_are_bounded_and_no_request_is_lost() {
    let products = Products::default();
    hit(&products, "kubectl/v1.33.0", OPERATOR);
    flood(&products, "made-up", OPERATOR);
    hit(&products, "kubectl/v1.34.3", OPERATOR);
    assert_eq!(products.all().len(), MAX_NAMES + 1);
    assert_eq!(hits(&products, "kubectl"), Some(2));
    assert_eq!(hits(&products, OTHER), Some(1001 - MAX_NAMES as u64));
    assert_eq!(products.demand().requests, 1002);
}

#[test]
fn strangers_and_one_credential_leave_room_for_others() {
    let products = Products::default();
    flood(&products, "stranger", None);
    assert_eq!(products.all().len(), 1);
    flood(&products, "made-up", Some(products.sponsor("mallory")));
    assert_eq!(products.all().len(), MAX_NAMES_PER_CREDENTIAL + 1);

    let (client, alice) = (ClientStats::default(), products.sponsor("alice"));
    for sponsor in [None, Some(alice), None] {
        products.record(&client, b"helm/3", Outcome::Hit, || sponsor);
    }
    assert_eq!(hits(&products, "helm"), Some(2));
}

#[test]
fn a_client_finds_its_name_once() {
    let (products, client) = (Products::default(), ClientStats::default());
    products.record(&client, b"helm/3", Outcome::Hit, || OPERATOR);
    let _locked = products.names.write();
    products.record(&client, b"helm/3", Outcome::Hit, || unreachable!());
}

#[tokio::test(start_paused = true)]
async fn only_an_unused_name_gives_way() {
    let (products, sleeper) = (Products::default(), ClientStats::default());
    let wake = || products.record(&sleeper, b"sleeper", Outcome::Hit, || OPERATOR);
    wake();
    let _watch = hit(&products, "watcher", OPERATOR);
    hit(&products, "poller", OPERATOR);
    flood(&products, "made-up", OPERATOR);
    hit(&products, "late", OPERATOR);
    assert_eq!(hits(&products, "late"), None);

    tokio::time::advance(SWEEP_INTERVAL).await;
    hit(&products, "poller", OPERATOR);
    hit(&products, "late", OPERATOR);
    let counts = ["watcher", "poller", "late", "sleeper"].map(|name| hits(&products, name));
    assert_eq!(counts, [Some(1), Some(2), Some(1), None]);
    wake();
    assert_eq!(hits(&products, "sleeper"), Some(1));
    assert_eq!(products.demand().requests, 1007);
}
