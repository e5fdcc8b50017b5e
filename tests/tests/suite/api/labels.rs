//! The label selector grammar.

use crate::support::Fixture;
use anyhow::Result;
use informerd_tests::{query, samples};
use serde_json::json;

/// Selectors, and the names of the objects that they select.
const VALID: &[(&str, &str)] = &[
    ("", "abcdef"),
    (" \t\r\n", "abcdef"),
    ("k", "abc"),
    ("!k", "def"),
    ("! k", "def"),
    ("k=v", "a"),
    ("k==v", "a"),
    (" k\t=\nv ", "a"),
    ("k=V", ""),
    ("K=v", ""),
    ("k=", "c"),
    ("k=,n", "c"),
    ("k!=v", "bcdef"),
    ("k!=", "abdef"),
    ("k in (v)", "a"),
    ("k in(v,w)", "ab"),
    ("k in ( w , v , w )", "ab"),
    ("k in ()", "c"),
    ("k in (v,)", "ac"),
    ("k in (,v)", "ac"),
    ("k in (,)", "c"),
    ("k in (v,,w)", "abc"),
    ("k in (v,,,)", "ac"),
    ("k notin (v,w)", "cdef"),
    ("k notin ()", "abdef"),
    ("n>5", "b"),
    ("n<5", "c"),
    ("n>04", "ab"),
    ("n>0,n<9223372036854775807", "abc"),
    ("k=v,k=w", ""),
    ("k=v,k=v", "a"),
    ("k,k!=v,n", "bc"),
    ("k in (v,w),k notin (w)", "a"),
    ("example.test/a_b.c-d=E", "e"),
    ("in in (in)", "e"),
    ("notin=notin", "e"),
    ("in", "e"),
    ("absent", ""),
];

const INVALID: &[&str] = &[
    "k=v,",
    ",k",
    ",",
    "!k=v",
    "k=v=w",
    "k>=5",
    "k IN (v)",
    "k in v",
    "k in (v",
    "k in (v,,)",
    "k in (,,)",
    "k in (v w)",
    "k v",
    "k>",
    "k>x",
    "k>-1",
    "k>9223372036854775808",
    "=v",
    "!",
    "!!k",
    "-k",
    "k=-v",
    "k=\"v\"",
    "k=é",
    "a/b/c",
    "/k",
    "a/",
    "Example.test/k",
    "(k)",
];

#[tokio::test]
async fn every_form_of_selector_selects_the_same() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let objects = [
        ("a", json!({"k": "v", "n": "5"})),
        ("b", json!({"k": "w", "n": "10"})),
        ("c", json!({"k": "", "n": "03"})),
        ("d", json!({"n": "99999999999999999999"})),
        (
            "e",
            json!({"example.test/a_b.c-d": "E", "in": "in", "notin": "notin", "n": "x"}),
        ),
        ("f", json!({})),
    ];
    fixture
        .fill(
            &path,
            objects.map(|(name, labels)| samples::config_map(name, labels)),
        )
        .await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let paths = VALID
        .iter()
        .map(|(selector, _)| query::labels(&path, selector));
    for (answer, (selector, names)) in served.hits(paths).await?.iter().zip(VALID) {
        assert_eq!(answer.names()?.concat(), *names, "{selector:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_selector_gets_the_apiservers_error() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    for selector in INVALID {
        let path = query::labels(&path, selector);
        served.forwarded(&path, "malformed").await?.code(400)?;
    }
    for selector in ["name\0", "\0", "name=a\0b", "name=a\0,x"] {
        served.same(&query::labels(&path, selector)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn keys_and_values_have_the_apiservers_length_limits() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let selectors = |extra: usize| {
        let (name, prefix) = ("x".repeat(63 + extra), "x".repeat(253 + extra));
        [name.clone(), format!("k={name}"), format!("{prefix}/k")]
            .map(|selector| query::labels(&path, &selector))
    };
    for longest in served.hits(selectors(0)).await? {
        longest.success()?;
    }
    for too_long in selectors(1) {
        served.forwarded(&too_long, "malformed").await?.code(400)?;
    }
    Ok(())
}

#[tokio::test]
async fn over_a_hundred_requirements_are_left_to_the_apiserver() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let requiring = |count: usize| {
        let labels = query::labels(&path, &vec!["!absent"; count - 1].join(","));
        query::with(&labels, "fieldSelector", "metadata.name!=a")
    };
    assert_eq!(served.hit(&requiring(100)).await?.names()?, ["b"]);
    let answer = served.forwarded(&requiring(101), "long-selector").await?;
    assert_eq!(answer.names()?, ["b"]);
    let watch = query::with(&requiring(101), "watch", "true");
    let watch = served.proxy.watch(&watch).await?;
    assert_eq!(watch.head.forward_reason(), Some("long-selector"));
    Ok(())
}
