use super::*;

fn read(url: &str) -> Result<Read, Unsupported> {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let path = ResourcePath::parse(&format!("/api/v1/{path}")).unwrap();
    Read::parse(&path, &Parameters::parse(query))
}

const SEVEN: ResourceVersion = ResourceVersion(7);

#[test]
fn lists_follow_the_version_table() {
    for (url, at, limit) in [
        ("pods?limit=5&timeout=7m20.5s", VersionMatch::Latest, 5),
        ("pods?limit=-1", VersionMatch::Latest, 0),
        ("pods?resourceVersion=0&limit=5", VersionMatch::Any, 5),
        ("pods?resourceVersion=7", VersionMatch::Least(SEVEN), 0),
        (
            "pods?resourceVersion=7&limit=5",
            VersionMatch::Exactly(SEVEN),
            5,
        ),
        (
            "pods?resourceVersion=7&limit=5&resourceVersionMatch=NotOlderThan",
            VersionMatch::Least(SEVEN),
            5,
        ),
    ] {
        let Ok(Read::List(list)) = read(url) else {
            panic!("{url} is a list");
        };
        let found = (list.at, list.limit.map_or(0, usize::from));
        assert_eq!(found, (at, limit), "{url}");
    }
}

#[test]
fn watches_follow_the_version_table() {
    let state = |at, marked| Start::State { at, marked };
    let streaming = "pods?watch&resourceVersionMatch=NotOlderThan&sendInitialEvents";
    for (url, start) in [
        ("pods?watch", state(VersionMatch::Latest, false)),
        (
            "pods?watch&allowWatchBookmarks",
            state(VersionMatch::Latest, true),
        ),
        (
            "watch/pods?allowWatchBookmarks",
            state(VersionMatch::Latest, false),
        ),
        ("pods?watch&resourceVersion=7", Start::After(SEVEN)),
        (
            &format!("{streaming}=false"),
            Start::Changes(VersionMatch::Latest),
        ),
        (
            &format!("{streaming}=true&resourceVersion=7"),
            state(VersionMatch::Least(SEVEN), false),
        ),
    ] {
        let Ok(Read::Watch(watch)) = read(url) else {
            panic!("{url} is a watch");
        };
        assert_eq!(watch.start, start, "{url}");
    }
}

#[test]
fn a_get_ignores_list_options() {
    assert!(matches!(read("nodes/a?watch&limit=x"), Ok(Read::Get(_))));
}

#[test]
fn what_the_apiserver_rejects_is_left_to_it() {
    for url in [
        "pods?limit=",
        "pods?timeout=5",
        "pods?resourceVersionMatch=Exact",
        "pods?resourceVersionMatch=Exact&resourceVersion=0",
        "pods?sendInitialEvents=false",
        "pods?watch&sendInitialEvents=true",
        "pods?watch&resourceVersionMatch=NotOlderThan",
        "pods?continue=x",
        "nodes/a?resourceVersion=x",
        "nodes/a%25b",
    ] {
        assert_eq!(read(url), Err(Unsupported::Malformed), "{url}");
    }
    assert_eq!(read("pods?export=1"), Err(Unsupported::UnknownParameter));
}
