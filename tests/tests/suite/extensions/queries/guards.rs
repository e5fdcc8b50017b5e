//! Queries that are refused, and who may learn what.

use super::{sized, url};
use crate::support::{Fixture, merged, warm};
use anyhow::Result;
use http::Method;
use informerd_tests::{fixture::Credential, samples};
use serde_json::json;

const QUERIES: [&str; 3] = ["where=data.size>1", "sortBy=data.size", "countBy=data.size"];

#[tokio::test]
async fn a_mistake_is_pointed_at_and_never_forwarded() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, &[("a", "1")]).await?;
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;
    let audit = fixture.control_plane.audit().since_now();
    let long = format!("where=a={}", "x".repeat(5000));
    let mistakes: &[(&[&str], &str)] = &[
        (
            &["where=a=1,b=2"],
            r#"where="a=1,b=2" can't be used: "b=2" follows a comma"#,
        ),
        (
            &["where=a=1", "where=b==1"],
            r#"where="b==1" can't be used: "==" is no operator"#,
        ),
        (&["where=a!1"], r#""!" is no operator"#),
        (&["where=a >= 1"], r#"no space around ">=""#),
        (&["where=a b=1"], r#""a b" is no path"#),
        (&["where=a[*.b=1"], "is no path"),
        (&["where="], "is no path"),
        (&["sortBy=a,b"], r#"sortBy="a,b" can't be used"#),
        (&["countBy=-column:Name"], "is no path"),
        (&["countBy=column:"], "needs a name"),
        (
            &["sortBy=column:Dta"],
            r#"has Name, Data, Age; did you mean "Data"?"#,
        ),
        (
            &["where=a=1", "sortby=a"],
            r#"no parameter "sortby"; did you mean "sortBy"?"#,
        ),
        (&["sortBy=a", "sortBy=b"], "one sortBy or one countBy"),
        (&["sortBy=a", "countBy=b"], "one sortBy or one countBy"),
        (&["countBy=a", "watch=true"], "a watch takes where"),
        (&["where=a=1"; 17], "16 times at most"),
        (&[&long], "4096 bytes at most"),
        (&["where=a=1", "limit=x"], r#"limit="x" can't be read"#),
        (
            &["where=a=1", "labelSelector=a b"],
            r#"labelSelector="a b" can't be read"#,
        ),
        (&["sort-by=a"], r#"did you mean "sortBy"?"#),
        (&["Where=a=1"], r#"did you mean "where"?"#),
        (&["where=a>1GiB"], r#""1GiB" is no quantity"#),
        (&["where=a<=1.5 GB"], "is no quantity"),
        (&["where=metadata.creationTimestamp<1h"], "use column:Age"),
        (&["where=a>2026-03-01 23:00:00Z"], "is no time"),
        (&["where=a>2026-03-01T23:00:00 02:00"], "write + as %2B"),
    ];
    let mistakes = mistakes
        .iter()
        .map(|(parameters, cause)| (url(&path, parameters), *cause));
    for (url, cause) in mistakes.chain([
        (format!("{path}?where=a=50%"), "write % as %25"),
        (format!("{path}?limit=1;where=a=b"), "; as %3B"),
        (format!("{path}?keepFields=a;b"), "keepFields can't be read"),
        (
            format!("{path}/a?where=a=1"),
            "only when reading a collection",
        ),
        (format!("{}?where=a=1", fixture.core("pods")), "--resource"),
    ]) {
        let refusal = served.proxy.get(&url).await?.code(400)?;
        let message = refusal.json()?["message"].take();
        assert!(
            message.as_str().is_some_and(|it| it.contains(cause)),
            "{refusal}"
        );
    }
    for condition in ["data.size=2", "data.size=2%"] {
        let delete = format!("{path}?where={condition}");
        served
            .proxy
            .send(Method::DELETE, &delete, None)
            .await?
            .code(400)?;
    }
    assert_eq!(audit.by_agent(served.proxy.user_agent())?.len(), 0);
    fixture.admin.read(&format!("{path}/a")).await.map(drop)
}

#[tokio::test]
async fn secrets_stay_behind_their_guard() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    for query in QUERIES {
        let refusal = served
            .proxy
            .get(&url(&fixture.core("secrets"), &[query]))
            .await?
            .code(403)?;
        assert!(refusal.text().contains("--allow-secrets"), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn a_caller_learns_only_of_what_it_may_list() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, &[("a", "1"), ("b", "2")]).await?;
    let elsewhere = samples::namespace(&fixture.admin).await?;
    let hidden = merged(
        samples::config_map("hidden", json!({})),
        super::size("77777777"),
    );
    fixture
        .admin
        .create(
            &format!("/api/v1/namespaces/{elsewhere}/configmaps"),
            &hidden,
        )
        .await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let (lister, getter) = (fixture.account().await?, fixture.account().await?);
    fixture.allow(&lister.user, &["list"]).await?;
    fixture.allow(&getter.user, &["get"]).await?;
    let client = |token| fixture.client(served.informerd.url(), &Credential::Token(token));
    let (lister, getter) = (client(lister.token)?, client(getter.token)?);

    for query in QUERIES {
        let own = warm(&lister, &url(&path, &[query])).await?;
        assert!(
            own.text().contains(r#""2""#) && !own.text().contains("77777777"),
            "{own}"
        );
        lister
            .get(&url("/api/v1/configmaps", &[query]))
            .await?
            .code(403)?;
        getter.get(&url(&path, &[query])).await?.code(403)?;
        getter
            .with_token("unknown")
            .get(&url(&path, &[query]))
            .await?
            .code(401)?;
    }
    lister
        .get(&url(&path, &[QUERIES[0], "watch=true"]))
        .await?
        .code(403)?;
    // Nor does it learn which columns there are.
    getter
        .get(&url(&path, &["sortBy=column:Other"]))
        .await?
        .code(403)?;
    Ok(())
}

#[tokio::test]
async fn a_query_that_outgrows_the_memory_limit_is_refused() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.widgets().await?;
    let path = widgets.within(&fixture.namespace);
    // Each of these short values takes far more memory as a count than in its object.
    let object = |index: usize| {
        let numbers = Vec::from_iter(index * 50_000..(index + 1) * 50_000);
        widgets.object(&format!("w{index}"), json!({}), json!({"numbers": numbers}))
    };
    fixture.fill(&path, (0..4).map(object)).await?;
    let flags = ["--memory-limit=48MB", "--namespace", &fixture.namespace];
    let served = fixture.serve(&widgets.resource(), &flags).await?;

    let refusal = served
        .proxy
        .get(&url(&path, &["countBy=spec.numbers"]))
        .await?
        .code(429)?;
    assert!(refusal.text().contains("--memory-limit"), "{refusal}");
    let one = ["countBy=spec.numbers", "where=metadata.name=w1", "limit=1"];
    let counts = warm(&served.proxy, &url(&path, &one)).await?.json()?;
    assert_eq!(counts["counts"], json!([{"value": "50000", "count": 1}]));
    fixture.admin.delete(&path).await.map(drop)
}
