//! `--at` and `informerd at`.

use crate::support::{Shell, owned_by, pod};
use anyhow::Result;
use informerd_tests::{Informerd, InformerdBuilder, Scratch, fixture::Fixture, samples};
use jiff::Timestamp;

/// A Deployment and its pod `checkout-0`, which were deleted after `then`.
struct Past {
    fixture: Fixture<'static>,
    informerd: Informerd,
    then: Timestamp,
    _record: Scratch,
}

impl Past {
    async fn new(
        edit: impl FnOnce(InformerdBuilder, &Fixture<'_>) -> Result<InformerdBuilder>,
    ) -> Result<Self> {
        let (fixture, record) = (Fixture::new().await?, Scratch::new()?);
        let deployments = fixture.path("/apis/apps/v1", "deployments");
        let checkout = samples::deployment("checkout");
        let checkout = fixture.admin.create(&deployments, &checkout).await?;
        let pods = [owned_by(pod("checkout-0", "a", 0), &checkout)];
        fixture.fill(&fixture.core("pods"), pods).await?;
        let builder = fixture
            .informerd()
            .args(["--resource=deploy,rs,pods,events,ns", "--record"])
            .arg(record.join("record"));
        let informerd = edit(builder, &fixture)?.start().await?;
        let then = Timestamp::now();
        for path in [
            format!("{deployments}/checkout"),
            fixture.core("pods/checkout-0?gracePeriodSeconds=0"),
        ] {
            fixture.admin.delete(&path).await?;
        }
        Ok(Self {
            fixture,
            informerd,
            then,
            _record: record,
        })
    }
}

#[tokio::test]
async fn each_query_reads_a_moment() -> Result<()> {
    let past = Past::new(|it, _| Ok(it)).await?;
    let shell = Shell::of(&past.informerd)?.and("TZ", "IST-5:30");
    let at = async |when: &str, args: &str| {
        let namespace = &past.fixture.namespace;
        shell
            .run(&format!("{args} -n {namespace} --at {when}"))
            .await
    };
    let india = jiff::tz::Offset::from_seconds(19_800)?;
    for when in [
        past.then.to_string(),
        india.to_datetime(past.then).to_string(),
    ] {
        let pods = at(&when, "get pods --where spec.nodeName=a").await?;
        assert_eq!(pods.success()?.words(1), ["NAME", "checkout-0"]);
    }
    let then = past.then.to_string();
    let found = at(&then, "search checkout-0").await?.success()?;
    assert_eq!(found.words(2), ["KIND NAME", "Pod checkout-0"]);
    let tree = at(&then, "tree deploy/checkout").await?.success()?;
    assert!(tree.stdout.contains("└─ Pod/checkout-0"), "{tree:#?}");

    at("1h", "get pods")
        .await?
        .refused("the nearest recorded time is")?;
    at(&then, "get cm").await?.refused("not recorded")?;
    at("1h", "get pods --watch")
        .await?
        .said(2, "cannot be used with")?;
    at("noon", "get pods")
        .await?
        .said(2, "expected a duration")?;
    Ok(())
}
