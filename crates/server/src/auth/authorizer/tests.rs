mod costs;

use super::*;
use crate::auth::{
    Credentials,
    decisions::PAUSE,
    revocation,
    testing::{TTL, TestCluster, caller, pass},
};
use informerd_cacher::{CacheLimits, ListPermission, testing::SECOND};
use tokio::task::yield_now;

const ALL: &str = "GET /api/v1/pods";
const LIST: &str = "GET /api/v1/namespaces/default/pods";
const GET: &str = "GET /api/v1/namespaces/default/pods/a";
const AS_ADMIN: &[(&str, &str)] = &[
    ("authorization", "Bearer alice"),
    ("impersonate-user", "admin"),
];

struct Fixture {
    cluster: TestCluster,
    authorizer: Arc<Authorizer>,
}

impl Fixture {
    async fn granting(rights: &[&'static str]) -> Self {
        Self::with_limits(rights, CacheLimits::default()).await
    }

    /// Every read is reviewed widely, as otherwise only a busy caller's are.
    async fn granting_widely(rights: &[&'static str]) -> Self {
        let limits = CacheLimits {
            serve_stale: 600 * SECOND,
            ..CacheLimits::default()
        };
        Self::with_limits(rights, limits).await
    }

    async fn with_limits(rights: &[&'static str], limits: CacheLimits) -> Self {
        let cluster = TestCluster::start(limits).await;
        cluster.script().rights = rights.into();
        let authorizer = cluster.authorizer().await;
        Self {
            cluster,
            authorizer,
        }
    }

    async fn ask(&self, token: &str, line: &str) -> Authorization {
        self.read(&caller(token), line).await.unwrap()
    }

    async fn read(&self, caller: &Caller, line: &str) -> Result<Authorization, Bypass> {
        let request = self.cluster.request(line, &[]);
        let budget = self.authorizer.note_read(caller);
        self.authorizer
            .authorize_read(caller, &request, budget)
            .await
    }

    fn caller_with(&self, headers: &[(&str, &str)]) -> Caller {
        let request = self.cluster.request(LIST, headers);
        Arc::new(Credentials::new(None)).identify(&request.head.headers, None)
    }
}

fn allowed(permission: ListPermission) -> Authorization {
    Authorization::Allowed(Grant {
        permission,
        stale: None,
    })
}

#[tokio::test(start_paused = true)]
async fn one_wide_review_serves_its_caller_everywhere_and_no_one_else() {
    let fixture = Fixture::granting(&["alice list *"]).await;
    let everywhere = allowed(ListPermission::Cluster);
    let both = tokio::join!(fixture.ask("alice", ALL), fixture.ask("alice", LIST));
    assert_eq!(both, (everywhere, everywhere));
    let elsewhere = "GET /api/v1/namespaces/other/pods";
    assert_eq!(fixture.ask("alice", elsewhere).await, everywhere);
    assert_eq!(fixture.cluster.take_requests(), ["alice list *"]);
    assert_eq!(fixture.ask("bob", LIST).await, Authorization::Denied);
}

#[tokio::test(start_paused = true)]
async fn a_right_reaches_no_other_namespace_name_or_verb() {
    let rights = ["alice list default", "bob get default a"];
    check_narrow_rights(&Fixture::granting(&rights).await).await;
    check_narrow_rights(&Fixture::granting_widely(&rights).await).await;
}

async fn check_narrow_rights(fixture: &Fixture) {
    for (user, line, expected) in [
        ("alice", LIST, allowed(ListPermission::Namespace)),
        ("alice", "GET /api/v1/pods", Authorization::Denied),
        (
            "alice",
            "GET /api/v1/namespaces/other/pods",
            Authorization::Denied,
        ),
        (
            "alice",
            "GET /api/v1/namespaces/default/pods?watch=1",
            Authorization::Denied,
        ),
        ("alice", GET, Authorization::Denied),
        ("bob", GET, allowed(ListPermission::Nothing)),
        (
            "bob",
            "GET /api/v1/namespaces/default/pods/b",
            Authorization::Denied,
        ),
        ("bob", LIST, Authorization::Denied),
    ] {
        assert_eq!(fixture.ask(user, line).await, expected, "{user} {line}");
    }
}

/// A webhook may allow a verb on a scope, and still deny one name in it.
#[tokio::test(start_paused = true)]
async fn a_wide_right_counts_only_for_a_caller_who_may_list() {
    let fixture = Fixture::granting_widely(&["alice get *", "bob get *", "bob list *"]).await;
    assert_eq!(fixture.ask("alice", GET).await, Authorization::Denied);
    assert_eq!(
        fixture.ask("bob", GET).await,
        allowed(ListPermission::Cluster)
    );
}

#[tokio::test(start_paused = true)]
async fn a_decision_outlasts_its_right_by_no_more_than_the_ttl() {
    let fixture = Fixture::granting(&["alice list *"]).await;
    // One connection, which also keeps the grants that it has used.
    let alice = caller("alice");
    let ask = async || fixture.read(&alice, ALL).await.unwrap();
    assert_eq!(ask().await, allowed(ListPermission::Cluster));
    fixture.cluster.script().rights.clear();
    pass(TTL / 2 - SECOND).await;
    assert_eq!(ask().await, allowed(ListPermission::Cluster));
    assert_eq!(fixture.cluster.take_requests(), ["alice list *"]);
    pass(TTL / 2 + 2 * SECOND).await;
    assert_eq!(ask().await, Authorization::Denied);
}

#[tokio::test(start_paused = true)]
async fn a_connection_keeps_a_repeated_get_for_that_object_alone_and_within_the_ttl() {
    let fixture = Fixture::granting(&["bob get default a"]).await;
    let bob = caller("bob");
    for _ in 0..2 {
        assert_eq!(
            fixture.read(&bob, GET).await,
            Ok(allowed(ListPermission::Nothing))
        );
    }
    let kept = |line: &str| {
        let request = fixture.cluster.request(line, &[]);
        bob.identity.grants.find(&Attributes::of(&request))
    };
    assert_eq!(kept(GET), Some(ListPermission::Nothing));
    for other in [
        LIST,
        "GET /api/v1/namespaces/default/pods/b",
        "GET /api/v1/namespaces/default/pods/a/log",
        "GET /api/v1/namespaces/default/secrets/a",
        "GET /api/v1/namespaces/other/pods/a",
        "GET /api/v1/watch/namespaces/default/pods/a",
    ] {
        assert_eq!(kept(other), None, "{other}");
    }
    fixture.cluster.script().rights.clear();
    pass(TTL + SECOND).await;
    assert_eq!(fixture.read(&bob, GET).await, Ok(Authorization::Denied));
}

#[tokio::test(start_paused = true)]
async fn a_failed_review_allows_nothing_and_is_not_repeated_at_once() {
    for (code, expected) in [
        (401, Authorization::Rejected),
        (403, Authorization::Denied),
        (429, Authorization::Failed),
        (500, Authorization::Failed),
    ] {
        let fixture = Fixture::granting(&["alice list *"]).await;
        fixture.cluster.script().failure = Some(code);
        assert_eq!(fixture.ask("alice", ALL).await, expected);
        fixture.cluster.script().failure = None;
        assert_eq!(fixture.ask("alice", ALL).await, expected);
        assert_eq!(fixture.cluster.take_requests(), ["alice list *"]);
        pass(PAUSE).await;
        assert_eq!(
            fixture.ask("alice", ALL).await,
            allowed(ListPermission::Cluster)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_decision_lasts_only_through_an_outage() {
    let age = 2 * TTL;
    let stale = Authorization::Allowed(Grant {
        permission: ListPermission::Cluster,
        stale: Some(age),
    });
    for (code, expected) in [
        (503, stale),
        (500, Authorization::Failed),
        (401, Authorization::Rejected),
    ] {
        let fixture = Fixture::granting_widely(&["alice list *"]).await;
        fixture.ask("alice", LIST).await;
        fixture.cluster.script().failure = Some(code);
        fixture.cluster.apiserver.script().silent_since = Some(Instant::now());
        pass(age).await;
        assert_eq!(fixture.ask("alice", LIST).await, expected, "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn impersonation_takes_its_own_right() {
    let fixture = Fixture::granting(&["alice list *"]).await;
    let alice = fixture.caller_with(AS_ADMIN);
    assert_eq!(fixture.read(&alice, LIST).await, Err(Bypass::Deferred));
    assert_eq!(fixture.read(&alice, LIST).await, Ok(Authorization::Denied));
    assert_eq!(
        fixture.cluster.take_requests(),
        ["alice impersonate * admin"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_is_reviewed_again_and_ends_with_its_right() {
    let fixture = Fixture::granting(&[]).await;
    let headers = [("authorization", "Bearer alice")];
    let request = fixture
        .cluster
        .request("GET /api/v1/pods?watch=1", &headers);
    let revoked = tokio::spawn(revocation(
        fixture.authorizer.clone(),
        caller("alice"),
        request,
    ));
    yield_now().await;
    pass(TTL / 2).await;
    assert!(!revoked.is_finished());
    tokio::time::advance(TTL / 2).await;
    revoked.await.unwrap();
    assert_eq!(fixture.cluster.take_requests(), ["alice watch *"]);
}

#[tokio::test(start_paused = true)]
async fn the_one_review_of_a_first_read_shows_how_widely_it_lists() {
    for (line, right, permission) in [
        (ALL, "alice list *", ListPermission::Cluster),
        (LIST, "alice list default", ListPermission::Namespace),
        (GET, "alice get default a", ListPermission::Nothing),
        (
            "GET /api/v1/pods?watch=1",
            "alice watch *",
            ListPermission::Cluster,
        ),
        (
            "GET /api/v1/pods?labelSelector=a",
            "alice list *",
            ListPermission::Nothing,
        ),
    ] {
        let fixture = Fixture::granting(&[right]).await;
        assert_eq!(
            fixture.ask("alice", line).await,
            allowed(permission),
            "{line}"
        );
        assert_eq!(fixture.cluster.take_requests(), [right]);
    }
}
