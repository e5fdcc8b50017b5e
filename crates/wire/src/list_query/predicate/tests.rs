use super::*;
use crate::{json::UNPACED, list_query::QueryPath};

const OBJECT: &str = r#"{
    "metadata":{"name":"007","labels":{"version":"1.10","release":"1.10","tier":"web","size":"512Mi"}},
    "spec":{"replicas":2,"ratio":1.5,"code":"010","field":"metadata.name","limits":{"cpu":"1"},
        "graceSeconds":90,"low":[1,5],"high":[0,4]},
    "status":{"updatedReplicas":2,"phase":"Error","kubeletVersion":"v1.33.10"},
    "ports":[80,"http"],"cpu":"500m","every":"30s","rarely":"5m","ready":"9/10","tool":"1.10.2","blank":"",
    "at":"2026-03-01T00:00:00Z","notAfter":"9999-12-31T23:59:59Z",
    "m":{"a=b":"Ärger","greek":"ΟΣΟ","street":"Straße","csv":"a,b","quoted":"\"x\""},
    "c":[{"type":"Ready","status":"False"},{"type":"Other","status":"True"}]}"#;

fn read(path: &QueryPath) -> Scalars<'_> {
    match path {
        QueryPath::Field(field) => field.scalars_in(OBJECT, path.reading(), UNPACED),
        QueryPath::Column(_) => panic!("{path} is no field"),
    }
}

fn holds(text: &str) -> bool {
    let condition: Condition = text.parse().expect(text);
    let predicate = condition.predicate(None, "2026-03-01T00:10:00Z".parse().unwrap());
    predicate.check_for_typos().expect(text);
    let others = condition.other.as_ref().map(read).unwrap_or_default();
    predicate.holds(&read(&condition.path), &others)
}

/// Each text has conditions with spaces between them.
fn check(holding: &str, failing: &str) {
    for (texts, expected) in [(holding, true), (failing, false)] {
        for text in texts.split_whitespace() {
            assert_eq!(holds(text), expected, "{text}");
        }
    }
}

#[test]
fn some_value_must_match_and_for_a_negation_none_may() {
    check(
        "ports=80 ports>=80 ports>g c[*].status=True absent!=x cpu~ absent!~x ports!~x cpu !absent",
        r#"ports!=80 ports>80 ports<g c[?(@.type=="Ready")].status=True absent= absent~ ports!~TT
           absent !cpu"#,
    );
}

#[test]
fn a_list_is_or_and_quotes_are_no_part_of_a_value() {
    check(
        r#"status.phase=CrashLoopBackOff,Error status.phase!=Running,Pending status.phase~x,RR
           status.phase="Error" status.phase='x','Error' m.csv=a\,b m.csv="a,b" m.csv=a,b
           m.quoted='"x"' m.quoted="\"x\"" absent=null absent=x,<none> cpu!=null"#,
        r#"status.phase!=Running,Error status.phase!~x,RR status.phase=x\,Error
           status.phase="x,Error" absent="null" absent!=null cpu="a&&b=c" cpu=a&&b cpu="<3" "#,
    );
}

#[test]
fn the_right_side_may_be_a_path_and_a_missing_count_is_zero() {
    check(
        "status.readyReplicas<spec.replicas status.readyReplicas!=spec.replicas
         status.updatedReplicas=spec.replicas spec.replicas>status.other spec.replicas>.spec.ratio
         status.readyReplicas=0 status.readyReplicas<1 spec.field=metadata.name at<{.notAfter}
         spec.replicas<spec.low[*] c[0].type>c[1].type",
        r#"status.updatedReplicas<spec.replicas status.updatedReplicas="spec.replicas"
           spec.other<1 spec.other=0 cpu>spec.other spec.low<spec.high"#,
    );
}

#[test]
fn quantities_durations_and_times_compare_by_value() {
    check(
        "cpu=0.5 cpu<=500m cpu<1 cpu<.6 spec.limits.cpu=1.0 spec.ratio=1.50 every<1m every=0.5m every>0
         rarely>90s rarely<2h rarely=300s spec.graceSeconds>1m spec.graceSeconds=90 spec.graceSeconds<100
         at>2026-03-01T00:30:00+01:00 at<2026-03-02 at>now-20m at<now notAfter>now+100y
         notAfter>2030-01-01T00:00:00Z at<9999-12-31T23:59:59Z",
        "cpu<500m every<1 every>1 every=0.0005 spec.graceSeconds>5m at>now-5m at<zzz at>10:00",
    );
}

#[test]
fn identifiers_are_equal_only_as_they_are_spelled() {
    check(
        "metadata.name=007 metadata.labels.version=1.10 spec.code=010 spec.code>9
         metadata.labels.release>1.9 metadata.labels.size<1Gi",
        "metadata.name=7 metadata.labels.version=1.1 metadata.labels.release=1.1 spec.code=10
         spec.code=1e1 metadata.labels.tier>1 status.kubeletVersion=1.33.10",
    );
}

#[test]
fn numbers_within_text_compare_by_value() {
    check(
        "status.kubeletVersion>v1.33.9 status.kubeletVersion>1.33.9 status.kubeletVersion<1.34
         ready<10/10 tool>1.9",
        "status.kubeletVersion<v1.33.9 ready>1 ready<1 blank<v1.33.9",
    );
}

#[test]
fn contains_is_in_any_letter_case() {
    check(
        "m['a=b']~äRG m.greek~ΟΣ m.greek~ος m.street~STRASSE",
        "m['a=b']=ärger m.greek!~οσ",
    );
}

#[test]
fn a_likely_mistake_is_refused() {
    for (text, advice) in [
        ("a=1,b=2", "its own where"),
        ("a=1 && b=2", "joins no conditions"),
        ("a~x or a~y", "joins no conditions"),
        ("a=<3", "is no operator"),
        ("a=1, 2", "no space around"),
        ("a~x,", "empty value"),
        ("a>1,000", "take one value"),
        ("a=\"x", "must end with it"),
        ("a='x'y", "must end with it"),
        ("!a=1", "is no operator"),
        ("a>now-20", "now-20m"),
        ("a>now 1h", "%2B"),
        ("a>now()-1h", "now-20m"),
        ("spec.a[*].b<spec.a[*].c", "within each item"),
    ] {
        let error = text.parse::<Condition>().expect_err(text).to_string();
        assert!(error.contains(advice), "{text}: {error}");
    }
}
