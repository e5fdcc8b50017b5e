use super::*;
use crate::{
    auth::{
        Authorizer,
        testing::{TestCluster, caller, pass},
    },
    authors::Authors,
    query_pool::QueryPool,
    read::GzipCache,
    settings::{Consistency, Gzip},
    tunables::{ServerLimits, Tunables},
};
use axum::body::Body;
use http::header;
use informerd_cacher::{CacheLimits, testing::SECOND};
use informerd_task::CpuPool;
use informerd_topology::Topology;
use tokio::runtime::Handle;

const LIST: &str = "GET /api/v1/namespaces/shop/pods";
const GET: &str = "GET /api/v1/namespaces/shop/pods/a";
const GET_ABSENT: &str = "GET /api/v1/namespaces/shop/pods/absent";
const WATCH: &str = "GET /api/v1/pods?watch=1";

const HIT: (u16, &str) = (200, "hit");
const CONFIRMED: (u16, &str) = (200, "unproven");

/// A dispatcher under `--consistency auto`, with room for one watch of each program.
struct Fixture {
    cluster: TestCluster,
    dispatcher: Arc<Dispatcher>,
    tunables: Tunables,
}

impl Fixture {
    async fn new() -> Self {
        Self::on(TestCluster::start(CacheLimits::default()).await, None, None)
    }

    fn on(
        cluster: TestCluster,
        authorizer: Option<Arc<Authorizer>>,
        topology: Option<Arc<Topology>>,
    ) -> Self {
        let (upstream, registry) = (&cluster.upstream, &cluster.registry);
        let tunables = Tunables::new(ServerLimits {
            max_connections: 1,
            max_forwarded_lists: 1,
            max_watches_per_caller: 1,
            max_forwarded_per_caller: 1,
            stall_timeout: 60 * SECOND,
        });
        let dispatcher = Dispatcher {
            admission: Admission::new(
                registry.memory().clone(),
                tunables.max_watches_per_caller.clone(),
                tunables.max_forwarded_per_caller.clone(),
            ),
            consistency: Some(AutoConsistency::new(tunables.read_only("")).into()),
            caches: CacheService {
                registry: registry.clone(),
                topology: None,
                consistency: Consistency::Auto,
                has_protobuf: false,
                gzip: Gzip::Never,
                gzip_cache: GzipCache::new(registry.memory().clone()).into(),
                pool: QueryPool::new(&CpuPool::of_half_the_cores(), registry.memory().clone()),
                switch: tunables.bypass.clone(),
            },
            stats: RequestStats::new().into(),
            rehearsals: Semaphore::new(MAX_REHEARSALS).into(),
            discovery: DiscoveryCache::new(upstream.clone(), registry.clone(), Gzip::Never).into(),
            forwarder: Forwarder::new(
                upstream.clone(),
                registry.clone(),
                authorizer,
                topology,
                Arc::default(),
                Arc::new(Authors::new(upstream.clone(), None, None)),
                tunables.max_forwarded_lists.clone(),
            ),
        };
        Self {
            cluster,
            dispatcher: dispatcher.into(),
            tunables,
        }
    }

    fn request(&self, agent: &str, line: &str) -> Authorized {
        let info = self.cluster.request(line, &[("user-agent", agent)]);
        Authorized {
            watch_end: info
                .is_watch()
                .then(|| WatchEnd::at_shutdown(&info.connection)),
            info,
            body: Body::empty(),
            caller: None,
            grant: Ok(Grant::FULL),
            put_off_review: None,
        }
    }

    async fn send(&self, agent: &str, line: &str) -> Reply {
        self.dispatcher.dispatch(self.request(agent, line)).await
    }

    async fn ask(&self, agent: &str, line: &str) -> (u16, &'static str) {
        summary(&self.send(agent, line).await)
    }
}

/// The status code, and who has answered.
fn summary(reply: &Reply) -> (u16, &'static str) {
    (
        reply.response.status().as_u16(),
        reply.outcome.unwrap().name(),
    )
}

fn strict(line: &str) -> String {
    format!("{line} no-cache")
}

#[tokio::test(start_paused = true)]
async fn a_cache_answers_or_the_request_is_forwarded_for_a_reason() {
    let fixture = Fixture::new().await;
    assert_eq!(fixture.ask("curl", GET).await, HIT);
    assert_eq!(fixture.ask("curl", LIST).await, HIT);
    assert!(fixture.cluster.take_requests().is_empty());
    for (line, reason) in [
        ("GET /api/v1/nodes", "not-cached"),
        ("GET /api/v1/namespaces/shop/pods/a/log", "subresource"),
        ("GET /healthz", "non-resource"),
        ("DELETE /api/v1/nodes/a", "write"),
    ] {
        assert_eq!(fixture.ask("curl", line).await, (200, reason));
        assert_eq!(fixture.cluster.take_requests(), [line]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_without_a_grant_never_gets_a_cached_answer() {
    let fixture = Fixture::new().await;
    let query = "GET /api/v1/pods?sortBy=metadata.name";
    for (line, bypass, failure, expected) in [
        (GET, Bypass::Unauthorized, Some(403), (403, "unauthorized")),
        (GET, Bypass::Unreviewed, None, (200, "unreviewed")),
        (
            query,
            Bypass::Unauthorized,
            Some(403),
            (403, "unauthorized"),
        ),
        // Upstream ignores `sortBy`, so its answer must not pass for the query's.
        (query, Bypass::Unauthorized, None, (429, "refused")),
        (query, Bypass::Unreviewed, None, (429, "refused")),
    ] {
        fixture.cluster.script().failure = failure;
        let request = Authorized {
            grant: Err(bypass),
            ..fixture.request("curl", line)
        };
        let reply = fixture.dispatcher.dispatch(request).await;
        assert_eq!(summary(&reply), expected, "{line} {bypass:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_counts_against_its_caller_until_it_ends() {
    let fixture = Fixture::new().await;
    let open = fixture.send("first", WATCH).await;
    assert_eq!(fixture.ask("first", WATCH).await, (429, "refused"));
    assert_eq!(fixture.ask("second", WATCH).await, HIT);
    drop(open);
    assert_eq!(fixture.ask("first", WATCH).await, HIT);
}

#[tokio::test(start_paused = true)]
async fn only_the_latest_reads_of_a_program_that_watches_are_confirmed() {
    let fixture = Fixture::new().await;
    let _controller = fixture.send("manager/v1 informers", WATCH).await;
    let _person = fixture.send("kubectl/v1", WATCH).await;
    pass(SECOND).await;
    for line in [GET, LIST] {
        assert_eq!(fixture.ask("manager/v1 collector", line).await, CONFIRMED);
        assert_eq!(fixture.cluster.take_requests(), [strict(line)]);
        let any_version = format!("{line}?resourceVersion=0");
        assert_eq!(fixture.ask("manager/v1", &any_version).await, HIT);
        assert_eq!(fixture.ask("poller/v1", line).await, HIT);
        assert_eq!(fixture.ask("kubectl/v1", line).await, HIT);
    }
    // No one can delete through a read-only context.
    fixture.tunables.set_read_only("", true);
    assert_eq!(fixture.ask("manager/v1", GET).await, HIT);
    assert_eq!(fixture.ask("manager/v1", GET_ABSENT).await, (404, "hit"));
}

#[tokio::test(start_paused = true)]
async fn a_program_stays_a_controller_between_two_watches() {
    let fixture = Fixture::new().await;
    let open = fixture.send("manager", WATCH).await;
    pass(SECOND).await;
    drop(open);
    assert_eq!(fixture.ask("manager", GET).await, CONFIRMED);
}

#[tokio::test(start_paused = true)]
async fn no_cache_of_a_chain_may_say_that_an_object_is_absent() {
    let fixture = Fixture::new().await;
    fixture.cluster.script().cached = Some(404);
    assert_eq!(fixture.ask("curl", GET_ABSENT).await, CONFIRMED);
    assert_eq!(fixture.cluster.take_requests(), [strict(GET_ABSENT)]);

    // Only the inner instance caches this type.
    let node = "GET /api/v1/nodes/a";
    assert_eq!(fixture.ask("curl", node).await, (200, "not-cached"));
    assert_eq!(fixture.cluster.take_requests(), [node.into(), strict(node)]);
    fixture.cluster.script().cached = Some(200);
    assert_eq!(fixture.ask("curl", node).await, (200, "not-cached"));
    assert_eq!(fixture.cluster.take_requests(), [node]);
}

#[tokio::test(start_paused = true)]
async fn a_controller_gets_a_stale_answer_only_while_upstream_is_out_of_reach() {
    let limits = CacheLimits {
        serve_stale: 600 * SECOND,
        ..CacheLimits::default()
    };
    let fixture = Fixture::on(TestCluster::start(limits).await, None, None);
    let _open = fixture.send("manager", WATCH).await;
    fixture.cluster.apiserver.script().silent_since = Some(informerd_task::Instant::now());
    pass(2 * limits.max_staleness).await;
    assert_eq!(fixture.ask("manager", GET).await, CONFIRMED);

    pass(SECOND).await;
    fixture.cluster.script().failure = Some(503);
    let reply = fixture.send("manager", GET).await;
    assert_eq!(summary(&reply), HIT);
    assert!(reply.response.headers().contains_key(header::WARNING));
}

#[tokio::test(start_paused = true)]
async fn a_write_back_gets_401_for_a_refused_token_and_403_for_a_missing_right() {
    let cluster = TestCluster::start(CacheLimits::default()).await;
    let authorizer = cluster.authorizer().await;
    let topology = Topology::start(cluster.registry.clone(), "edge", &Handle::current());
    let fixture = Fixture::on(cluster, Some(authorizer), Some(topology));
    for (token, code) in [("expired", 401), ("alice", 403)] {
        let request = Authorized {
            caller: Some(caller(token)),
            grant: Err(Bypass::Write),
            ..fixture.request("curl", "PUT /api/v1/namespaces/shop/endpoints/web")
        };
        let reply = fixture.dispatcher.dispatch(request).await;
        assert_eq!(summary(&reply), (code, "refused"));
    }
}
