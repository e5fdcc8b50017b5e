//! `-o yaml`, `-o jsonpath` and several types, which must be kubectl's byte for byte.

use crate::{
    support::{Printed, Shell, pod, without_ages},
    terminal::Terminal,
    watch::shows,
};
use anyhow::Result;
use informerd_tests::{Informerd, User, eventually, fixture::Fixture, kubectl, samples, wait_for};
use serde_json::{Map, Value, json};

/// Each is written in its own way, or is close to one that is.
const STRINGS: &str = "|true|y|No|~|null|.inf|1|-1.5|1e3|12e4567|0x1F|0o17|017|1_000|1:30|1:70|1.2.3|.5|+|-|- a|-a|?|\
    ? a|a: b|a:b|a:|a #b|a#b|#a|*a|&a|!a|%a|@a|`a|{a}|[a]|a,b|'a'|\"a\"|it's|---|...a| a|a |a\\b|a\tb|<&>|é日|🙂|\
    2026-03-01|2026-13-01|2026-03-01T12:00:00Z|2026-03-01T12:00:00.5+01:00|2026-03-01T12:00:00|2026-03-01 12:00:00|\
    a\nb|a\n|a\n\n|\n|\na| a\nb|a \nb|a\n b|a\n\nb\n|a\r\nb|a\nb ";

struct Both {
    fixture: Fixture<'static>,
    widgets: String,
    shell: Shell,
    _informerd: Informerd,
}

impl Both {
    async fn new() -> Result<Self> {
        let fixture = Fixture::new().await?;
        let pods = [pod("db-0", "b", 9), pod("web-0", "a", 0)];
        fixture.fill(&fixture.core("pods"), pods).await?;
        let deployments = fixture.path("/apis/apps/v1", "deployments");
        fixture
            .fill(&deployments, [samples::deployment("web-0")])
            .await?;
        let words = "some words  and it's more: ".repeat(9);
        let long = [
            words.replace(':', "") + "x",
            words.clone(),
            format!("\t{words}"),
            words.replace("  ", "\n"),
        ];
        let keys = [
            "a10",
            "a9",
            "a",
            "A",
            "_",
            "a-b",
            "a01",
            "a100",
            "y",
            "1",
            "",
            "a b: c",
            &"k".repeat(130),
        ];
        let spec = json!({
            "strings": Vec::from_iter(STRINGS.split('|').chain(["\u{1b}[2J\u{202e}"])),
            "long": {"in": long, "key": long[0]},
            "keys": Map::from_iter(keys.map(|it| (it.to_owned(), json!({"a": [1]})))),
            "numbers": [0, -7, 1.5, 1_234_567.5, 0.000_012_5, 9_007_199_254_740_993_i64],
            "nested": [[], {}, [[1, 2], [{"a": null, "b": [true]}]], "a\n"],
        });
        let widgets = fixture.widgets().await?;
        let widget = widgets.object("odd", json!({}), spec);
        fixture
            .fill(&widgets.within(&fixture.namespace), [widget])
            .await?;
        let types = format!("--resource=pods,deploy,svc,{}", widgets.resource());
        let informerd = fixture.informerd().arg(types).start().await?;
        Ok(Self {
            widgets: widgets.resource(),
            shell: Shell::of(&informerd)?,
            _informerd: informerd,
            fixture,
        })
    }

    fn args<'a>(&'a self, what: &'a str, output: &'a str) -> Vec<&'a str> {
        let first = ["get", "-n", &self.fixture.namespace, "-o", output];
        first.into_iter().chain(what.split(' ')).collect()
    }

    async fn ours(&self, what: &str, output: &str) -> Result<Printed> {
        self.shell.run_words(&self.args(what, output)).await
    }

    async fn theirs(&self, what: &str, output: &str) -> Result<String> {
        let direct = self.fixture.control_plane.kubeconfig_file(User::Admin)?;
        kubectl(&direct, &self.args(what, output)).await
    }

    async fn agree(&self, what: &str, output: &str) -> Result<()> {
        let (ours, theirs) = tokio::try_join!(self.ours(what, output), self.theirs(what, output))?;
        let (ours, what) = (ours.success()?.stdout, format!("{what} -o {output}"));
        let mut lines = ours.lines().zip(theirs.lines());
        assert_eq!(lines.find(|(a, b)| a != b), None, "{what}");
        assert_eq!(ours, theirs, "{what}");
        Ok(())
    }
}

#[tokio::test]
async fn yaml_is_kubectls() -> Result<()> {
    let both = Both::new().await?;
    for what in [
        "pod/web-0 --show-managed-fields",
        "pods,deploy",
        "svc",
        &both.widgets,
    ] {
        both.agree(what, "yaml").await?;
    }
    both.agree("pods,deploy", "json").await?;
    let counts = both.ours("pods --count-by spec.nodeName", "yaml").await?;
    let counts: Value = serde_saphyr::from_str(&counts.success()?.stdout)?;
    assert_eq!(counts["counts"][0], json!({"value": "a", "count": 1}));
    Ok(())
}

#[tokio::test]
async fn jsonpath_is_kubectls() -> Result<()> {
    let both = Both::new().await?;
    let odd = format!("{}/odd", both.widgets);
    for (what, template) in [
        ("pods,deploy", "{.items[*].metadata.name}"),
        (
            "pods",
            r#"{range .items[*]}{.metadata.name}{"\t"}{.spec.nodeName}{'\n'}{end}"#,
        ),
        (
            "pods",
            "{range .items[*]}[{range .spec.containers[*]}{.name}={.image},{end}]{end}.",
        ),
        (
            "pods",
            r#"{.items[?(@.spec.nodeName=="a")].status.containerStatuses[0].restartCount}"#,
        ),
        (
            "pods",
            "{.kind}: {.items[-1:].metadata.name} { .items[0].metadata.absent }{\"}\"}",
        ),
        ("pods", "{.items[*]['metadata.name', 'spec.nodeName']}"),
        ("pods", "{range .items[*].metadata.name}<{@}>{end}"),
        ("svc", "{range .items[*]}{.metadata.name}{end}none"),
        (
            "pod/web-0",
            "{.metadata.labels} {.spec.containers} {.metadata.managedFields[0].operation}",
        ),
        ("deploy/web-0", "{..image}"),
        (
            &odd,
            "{.spec.strings} {.spec.strings[*]} {.spec.numbers[*]} {.spec.nested[2][1][0].a}",
        ),
    ] {
        both.agree(what, &format!("jsonpath={template}")).await?;
    }
    let first = "jsonpath={.items[0].metadata.name}";
    assert!(both.theirs("svc", first).await.is_err());
    both.ours("svc", first).await?.refused("out of bounds")?;
    for (template, message) in [
        ("", "write a template"),
        ("{.a", "has no }"),
        ("{range .items[*]}", "has no {end}"),
        ("{end}", "has no {range}"),
        ("{len .items}", "not supported"),
        ("{.items[}", "is no path"),
    ] {
        both.ours("pods", &format!("jsonpath={template}"))
            .await?
            .said(2, message)?;
    }
    Ok(())
}

#[tokio::test]
async fn several_types_are_printed_as_by_kubectl() -> Result<()> {
    let both = Both::new().await?;
    for output in ["name", "custom-columns=KIND:.kind,NAME:.metadata.name"] {
        both.agree("pods,svc,deploy", output).await?;
    }
    for what in [
        "pods,svc,deploy",
        "deploy,pods --no-headers",
        "pods,deploy web-0",
    ] {
        let compare = async || {
            let ours = both.ours(what, "wide").await?.success()?.stdout;
            let theirs = both.theirs(what, "wide").await?;
            wait_for!(
                without_ages(&ours) == without_ages(&theirs),
                "{ours}\n{theirs}"
            );
            Ok(())
        };
        eventually(what, compare).await?;
    }
    let partial = both.ours("pods,deploy db-0", "name").await?;
    assert_eq!(
        partial.said(1, r#"deploy "db-0" not found"#)?.stdout,
        "pod/db-0\n"
    );
    both.ours("pods,deploy --watch", "name")
        .await?
        .refused("one type")?;
    Ok(())
}

#[tokio::test]
async fn a_terminal_gets_the_text_escaped() -> Result<()> {
    let both = Both::new().await?;
    let odd = format!("{}/odd", both.widgets);
    let args = both.args(&odd, "'jsonpath={.spec.strings[-1]}'").join(" ");
    let command = format!("{} {args}", Informerd::binary()?.display());
    let terminal = Terminal::open(both.shell.command("script").into(), &command)?;
    terminal.shows(r"\u{1b}[2J\u{202e}").await.map(drop)
}

#[tokio::test]
async fn a_watch_prints_a_document_for_each_event() -> Result<()> {
    let both = Both::new().await?;
    let watch = |output| {
        both.shell
            .spawn(&both.args("pods --watch", output).join(" "))
    };
    let (names, yaml) = (watch(r#"jsonpath={.metadata.name}{"\n"}"#)?, watch("yaml")?);
    shows(&names, &["db-0", "web-0"]).await?;
    let has_both = async || {
        wait_for!(
            yaml.log().matches("\ntype: ADDED\n").count() == 2,
            "{}",
            yaml.log()
        );
        Ok(())
    };
    yaml.until("the events", has_both).await?;
    assert_eq!(
        yaml.log()
            .matches("---\nobject:\n  apiVersion: v1\n")
            .count(),
        2
    );
    Ok(())
}
