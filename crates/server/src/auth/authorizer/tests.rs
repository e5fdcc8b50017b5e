use super::*;
use crate::auth::{
    decisions::PAUSE,
    revocation,
    testing::{TTL, TestCluster, caller, pass},
};
use informerd_cacher::{CacheLimits, testing::SECOND};
use tokio::task::yield_now;

const LIST: &str = "GET /api/v1/namespaces/default/pods";
const GET: &str = "GET /api/v1/namespaces/default/pods/a";

struct Fixture {
    cluster: TestCluster,
    authorizer: Arc<Authorizer>,
}

impl Fixture {
    async fn granting(rights: &[&'static str]) -> Self {
        Self::with_limits(rights, CacheLimits::default()).await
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
        let request = self.cluster.request(line, &[]);
        self.authorizer.authorize(&caller(token), &request).await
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
    let both = tokio::join!(
        fixture.ask("alice", LIST),
        fixture.ask("alice", "GET /api/v1/pods")
    );
    assert_eq!(both, (everywhere, everywhere));
    let elsewhere = "GET /api/v1/namespaces/other/pods";
    assert_eq!(fixture.ask("alice", elsewhere).await, everywhere);
    assert_eq!(fixture.cluster.take_requests(), ["alice list *"]);
    assert_eq!(fixture.ask("bob", LIST).await, Authorization::Denied);
}

#[tokio::test(start_paused = true)]
async fn a_right_reaches_no_other_namespace_name_or_verb() {
    let fixture = Fixture::granting(&["alice list default", "bob get default a"]).await;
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
    let fixture = Fixture::granting(&["alice get *", "bob get *", "bob list *"]).await;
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
    let (alice, request) = (caller("alice"), fixture.cluster.request(LIST, &[]));
    let ask = || fixture.authorizer.authorize(&alice, &request);
    assert_eq!(ask().await, allowed(ListPermission::Cluster));
    fixture.cluster.script().rights.clear();
    pass(TTL / 2 - SECOND).await;
    assert_eq!(ask().await, allowed(ListPermission::Cluster));
    assert_eq!(fixture.cluster.take_requests(), ["alice list *"]);
    pass(TTL / 2 + 2 * SECOND).await;
    assert_eq!(ask().await, Authorization::Denied);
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
        assert_eq!(fixture.ask("alice", LIST).await, expected);
        fixture.cluster.script().failure = None;
        assert_eq!(fixture.ask("alice", LIST).await, expected);
        assert_eq!(fixture.cluster.take_requests(), ["alice list *"]);
        pass(PAUSE).await;
        assert_eq!(
            fixture.ask("alice", LIST).await,
            allowed(ListPermission::Cluster)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_decision_lasts_only_through_an_outage() {
    let limits = CacheLimits {
        serve_stale: 600 * SECOND,
        ..CacheLimits::default()
    };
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
        let fixture = Fixture::with_limits(&["alice list *"], limits).await;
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
    let headers = [
        ("authorization", "Bearer alice"),
        ("impersonate-user", "admin"),
    ];
    let request = fixture.cluster.request(LIST, &headers);
    let credentials = Arc::new(crate::auth::Credentials::new(None));
    let alice = credentials.identify(&request.head.headers, None);
    let authorization = fixture.authorizer.authorize(&alice, &request).await;
    assert_eq!(authorization, Authorization::Denied);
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
    assert_eq!(
        fixture.cluster.take_requests(),
        ["alice list *", "alice watch *"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_one_review_of_a_poll_shows_how_widely_it_lists() {
    let fixture =
        Fixture::granting(&["alice list *", "alice list default", "alice get default a"]).await;
    for (line, permission) in [
        ("GET /api/v1/pods", ListPermission::Cluster),
        (LIST, ListPermission::Namespace),
        (GET, ListPermission::Nothing),
    ] {
        let (alice, request) = (caller("alice"), fixture.cluster.request(line, &[]));
        let attributes = Attributes::of(&request);
        let decided = fixture
            .authorizer
            .decide(&alice, &attributes, Scope::Request);
        assert_eq!(decided.await, allowed(permission), "{line}");
        assert_eq!(fixture.cluster.take_requests().len(), 1, "{line}");
    }
}
