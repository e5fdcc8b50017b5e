//! How many reviews a caller's reads take.

use super::*;
use crate::auth::{UserName, UserNames};
use futures_util::future::join_all;

/// This type has no cache.
const UNCACHED: &str = "GET /api/v1/namespaces/default/configmaps";

impl Fixture {
    /// Makes the reads in turn, and returns the reviews and the number of reads that were deferred.
    async fn cost(&self, lines: impl Iterator<Item = String>) -> (Vec<String>, usize) {
        let mut deferred = 0;
        for line in lines {
            let read = self.read(&caller("alice"), &line).await;
            deferred += usize::from(read == Err(Bypass::Deferred));
        }
        (self.cluster.take_requests(), deferred)
    }

    fn names(&self, are_logged: bool) -> UserNames {
        UserNames::new(
            self.cluster.upstream.clone(),
            self.authorizer.clone(),
            are_logged,
        )
    }
}

fn gets(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|n| format!("{LIST}/n{n}"))
}

async fn look_up(names: &UserNames, caller: &Caller) {
    if let UserName::Pending(lookup) = names.of(caller, true) {
        lookup.name().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_never_repeats_a_read_saves_up_for_a_wide_grant() {
    let fixture = Fixture::granting(&["alice list *", "alice get *"]).await;
    let (reviews, deferred) = fixture.cost(gets(500)).await;
    assert_eq!(reviews[7..], ["alice list *", "alice get *"]);
    assert_eq!(deferred, 1);

    // With a surplus, no read has to be forwarded for that.
    pass(2 * TTL).await;
    let (reviews, deferred) = fixture.cost(gets(500)).await;
    assert_eq!(reviews[2..], ["alice list *", "alice get *"]);
    assert_eq!(deferred, 0);
}

#[tokio::test(start_paused = true)]
async fn a_list_in_each_namespace_leads_to_a_grant_for_all() {
    let fixture = Fixture::granting(&["alice list *"]).await;
    let lists = (0..100).map(|n| format!("GET /api/v1/namespaces/n{n}/pods"));
    let (reviews, deferred) = fixture.cost(lists).await;
    assert_eq!(reviews[7..], ["alice list *"]);
    assert_eq!(deferred, 0);
}

#[tokio::test(start_paused = true)]
async fn a_wide_grant_that_was_denied_is_not_asked_for_in_every_ttl() {
    let fixture = Fixture::granting(&[]).await;
    let (reviews, deferred) = fixture.cost(gets(20)).await;
    assert_eq!((reviews.len(), deferred), (20, 2));
    pass(2 * TTL).await;
    let (reviews, deferred) = fixture.cost(gets(20)).await;
    assert_eq!((reviews.len(), deferred), (20, 0));
    assert!(
        reviews
            .iter()
            .all(|it| it.starts_with("alice get default n"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_poller_costs_one_review_for_each_read() {
    let fixture = Fixture::granting(&["alice get default a"]).await;
    let pods = GroupVersionResource::new("", "v1", "pods");
    for _ in 0..10 {
        // Another client's reads keep the cache proved.
        let (registry, options) = (
            &fixture.cluster.registry,
            informerd_cacher::testing::latest(),
        );
        registry
            .read(&pods, None, Encoding::Json, &options)
            .await
            .unwrap();
        assert_eq!(
            fixture.ask("alice", GET).await,
            allowed(ListPermission::Nothing)
        );
        assert_eq!(fixture.cluster.take_requests(), ["alice get default a"]);
        pass(TTL + SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_without_a_cache_gets_only_a_review_that_can_start_one() {
    let rights = ["alice list default", "alice watch default"];
    for (query, right) in [
        ("", rights[0]),
        ("?labelSelector=a", rights[0]),
        ("?watch=1&labelSelector=a", rights[1]),
    ] {
        let (fixture, line) = (
            Fixture::granting(&rights).await,
            format!("{UNCACHED}{query}"),
        );
        assert_eq!(
            fixture.ask("alice", &line).await,
            allowed(ListPermission::Namespace)
        );
        assert_eq!(fixture.cluster.take_requests(), [right]);
        let stranger = fixture.read(&caller("bob"), &line).await;
        assert!(!matches!(stranger, Ok(Authorization::Allowed(_))));
        assert_eq!(fixture.cluster.take_requests().len(), 1);
    }

    let fixture = Fixture::granting(&["alice list *", "alice get *"]).await;
    let (alice, get) = (caller("alice"), format!("{UNCACHED}/a"));
    for _ in 0..2 {
        assert_eq!(
            fixture.read(&alice, &get).await,
            Err(Miss::NotCached.into())
        );
    }
    assert!(fixture.cluster.take_requests().is_empty());
    assert_eq!(
        fixture.ask("alice", &get).await,
        allowed(ListPermission::Cluster)
    );
}

#[tokio::test(start_paused = true)]
async fn a_read_that_takes_two_reviews_is_deferred_once_unless_only_a_cache_can_answer() {
    let rights = [
        "alice impersonate * admin",
        "alice list *",
        "anonymous list *",
    ];
    let granted = Ok(allowed(ListPermission::Cluster));
    for headers in [AS_ADMIN, &[]] {
        let fixture = Fixture::granting(&rights).await;
        let caller = fixture.caller_with(headers);
        assert_eq!(fixture.read(&caller, ALL).await, Err(Bypass::Deferred));
        assert!(fixture.cluster.take_requests().is_empty());
        assert_eq!(fixture.read(&caller, ALL).await, granted);
        assert_eq!(fixture.cluster.take_requests().len(), 2);

        pass(2 * TTL).await;
        let query = format!("{ALL}?sortBy=metadata.name");
        assert_eq!(fixture.read(&caller, &query).await, granted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_is_bought_from_the_surplus_unless_it_is_logged() {
    let fixture = Fixture::granting(&["alice list *"]).await;
    let names = fixture.names(false);
    for reviews in [1, 1, 0] {
        fixture.ask("alice", ALL).await;
        look_up(&names, &caller("alice")).await;
        assert_eq!(fixture.cluster.take_requests().len(), reviews);
    }
    look_up(&fixture.names(true), &caller("bob")).await;
    assert_eq!(fixture.cluster.take_requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn reviews_never_outnumber_reads() {
    const RIGHTS: [&str; 9] = [
        "alice impersonate * admin",
        "alice list *",
        "alice get *",
        "alice watch default",
        "bob list default",
        "bob get default",
        "bob get default n1",
        "anonymous list default",
        "anonymous get *",
    ];
    const USERS: [&str; 3] = ["alice", "bob", "anonymous"];
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let fixture = Fixture::granting(&[]).await;
        let names = fixture.names(false);
        let callers = [
            (0, caller("alice")),
            (0, fixture.caller_with(AS_ADMIN)),
            (1, caller("bob")),
            (1, caller("bob")),
            (2, fixture.caller_with(&[])),
        ];
        let (mut reads, mut reviews) = ([0; USERS.len()], [0; USERS.len()]);
        for step in 0..60 {
            if step % 20 == 0 {
                fixture.cluster.script().rights = random.choose_multiple(RIGHTS, 6);
            }
            fixture.cluster.script().failure = (random.u8(..20) == 0).then_some(500);
            let burst = (0..random.choice([1, 1, 2, 12]).unwrap()).map(|_| {
                let (user, caller) = random.choice(&callers).unwrap();
                reads[*user] += 1;
                let (fixture, names, line) = (&fixture, &names, random_read(&mut random));
                async move {
                    let _ = fixture.read(caller, &line).await;
                    look_up(names, caller).await;
                }
            });
            join_all(Vec::from_iter(burst)).await;
            for review in fixture.cluster.take_requests() {
                reviews[USERS.iter().position(|it| review.starts_with(it)).unwrap()] += 1;
            }
            let holds = reviews.iter().zip(&reads).all(|(sent, made)| sent <= made);
            assert!(
                holds,
                "seed {seed}: {reviews:?} reviews for {reads:?} reads"
            );
            pass(SECOND * random.choice([0, 0, 0, 1, 6, 11]).unwrap()).await;
        }
        assert!(reviews.iter().all(|sent| *sent > 0), "seed {seed}");
    }
}

fn random_read(random: &mut fastrand::Rng) -> String {
    let namespace = random.choice(["default", "default", "other"]).unwrap();
    let resource = random.choice(["pods", "pods", "configmaps"]).unwrap();
    let (path, n) = (
        format!("GET /api/v1/namespaces/{namespace}/{resource}"),
        random.u8(..10),
    );
    match random.u8(..8) {
        0 => "GET /apis".into(),
        1 => format!("GET /api/v1/{resource}"),
        2 => path,
        3 => format!("{path}?labelSelector=n{n}"),
        4 => format!("{path}?watch=1"),
        _ => format!("{path}/n{n}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_read_that_would_take_a_proof_too_is_forwarded_until_there_are_more() {
    let fixture = Fixture::granting(&["alice list default"]).await;
    pass(40 * SECOND).await;
    let lists = |count| std::iter::repeat_n(LIST.to_owned(), count);
    assert_eq!(fixture.cost(lists(3)).await, (Vec::new(), 3));
    let (reviews, deferred) = fixture.cost(lists(1)).await;
    assert_eq!((reviews.len(), deferred), (1, 0));
}
