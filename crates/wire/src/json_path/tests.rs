use super::*;

const OBJECT: &str = r#"{"a.b":0,"a":{"b":1,"c":2,"*":3,"x']\\":4},"c":[
    {"t":"x","at":1,"ok":false,"size":"512Mi"},
    {"t":"Ready","at":2,"ok":true,"size":"2Gi","max":2},
    {"t":"a:\"]'\n","at":3,"ok":true,"in":{"at":4}}]}"#;

fn found(path: &str) -> String {
    let path: JsonPath = path.parse().expect(path);
    let in_tree = path.scalars(&Node::new(OBJECT));
    let in_text = path.scalars_in(OBJECT, Reading::Any, UNPACED);
    assert!(
        in_text.iter().map(|it| it.text.clone()).eq(in_tree.clone()),
        "{path}"
    );
    in_tree.join(" ")
}

/// The end-to-end tests hold the rest against kubectl.
#[test]
fn it_finds_more_than_kubectl() {
    for (path, expected) in [
        ("['a.b']", "0"),
        ("['a.c']", "2"),
        (r#"a["b"]"#, "1"),
        (r"a['\*']", "3"),
        (&format!("a[{}]", quote(r"x']\")), "4"),
        ("a[0]", ""),
        ("c[7].at", ""),
        ("c[-7].at", ""),
        ("c[-7:9].at", "1 2 3"),
        ("c[2:1].at", ""),
        ("c[0,0,-3].at", "1"),
        ("c..*..at", "1 2 3 4"),
        (r#"c[?(@.ok=="false")].at"#, "1"),
        (r#"c[?(@.at=="2")].t"#, "Ready"),
        ("c[?(@.at==2.0)].t", "Ready"),
        ("c[?(@.t>1)].at", ""),
        ("c[?(@.size>'1Gi')].at", "2"),
        ("c[?(@.ok==true && !@.max)].at", "3"),
        (r#"c[?(@.t=="a:\"]'\n")].at"#, "3"),
        (r"c[?(@.t=='\x52\u0065\141dy')].at", "2"),
    ] {
        assert_eq!(found(path), expected, "{path}");
    }
}

#[test]
fn what_is_no_path_is_refused() {
    for path in [
        "",
        ".",
        "a.",
        "a b",
        "a,b",
        "a[",
        "a['b]",
        "a[b]",
        "a[::0]",
        "a[::-1]",
        "{.a}{.b}",
        "{range .a[*]}",
        "a[?(@.b=1)]",
        "a[?(@.b==c)]",
        "a[?(@.b||@.c)]",
        "a[?(@.b[?(@.c)])]",
        "..a..a..a..a",
        &["a"; 33].join("."),
    ] {
        assert!(path.parse::<JsonPath>().is_err(), "{path}");
    }
}

#[test]
fn the_work_grows_no_faster_than_the_object() {
    let deep = format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000));
    let count = |path: &str| {
        let path: JsonPath = path.parse().unwrap();
        let in_tree = path.all(&Node::new(&deep)).len();
        assert_eq!(path.values_in(&deep, UNPACED).count(), in_tree);
        in_tree
    };
    assert_eq!(count(&"[0,0,*,:]".repeat(30)), 1);
    assert_eq!(count("..[0]..[0]"), MAX_DESCENT);
}

#[test]
fn a_list_is_split_only_between_paths() {
    let paths = ["a[0,1]", r"b\,c", r"d[?(@.e=='],\',')]", ""];
    assert_eq!(Vec::from_iter(split_list(&paths.join(","))), paths);
}

#[test]
fn a_column_has_the_first_match() {
    let object = Node::new(OBJECT);
    for (path, expected) in [
        (r".a\.b", Some("0")),
        (".c[*].at", Some("1")),
        (r#".c[?(@.t == "Ready")].at"#, Some("2")),
        (".c[-1:].at", Some("3")),
        (".c[7].at", None),
    ] {
        let found = JsonPath::of_column(path).expect(path).all(&object);
        assert_eq!(found.first().map(|it| it.raw()), expected, "{path}");
    }
}

#[test]
fn a_column_may_not_use_the_rest_of_the_dialect() {
    for path in ["..at", ".c[0:2]", ".c[?(@.n>1)]", ".*", "é", "['a.b']"] {
        assert!(JsonPath::of_column(path).is_none(), "{path}");
    }
}

#[test]
fn a_long_walk_reports_its_progress_even_if_it_finds_nothing() {
    let json = format!(r#"{{"v":[{}1]}}"#, "1,".repeat(9999));
    for path in ["v[*].x", "v[?(@.x)]", "..x", "v[-1].x", "v[0,:].x"] {
        let reports = std::cell::Cell::new(0);
        let pace = |_| {
            reports.set(reports.get() + 1);
            true
        };
        assert!(!path.parse::<JsonPath>().unwrap().is_in(&json, &pace));
        assert!((10_000..30_000).contains(&reports.get()), "{path}");
    }
}

#[test]
fn a_path_reads_no_more_than_its_passes_allow() {
    let long = "x".repeat(10_000);
    let json = format!(r#"{}"{long}"{}"#, r#"{"a":"#.repeat(90), "}".repeat(90));
    for (text, passes) in [
        ("a.a.a", 1),
        ("a[?(@.b=='c')].d", 1),
        ("a['b','c','d','e','f','g']", 6),
        ("a[?(!@.b && !@.c && !@.d && !@.e && @.f==@.g)]", 6),
        ("..b", 100),
        ("..[?(!@..b && @..c)]", 20_000),
    ] {
        let (path, read) = (text.parse::<JsonPath>().unwrap(), std::cell::Cell::new(0));
        path.is_in(&json, &|bytes| {
            read.update(|it| it + bytes);
            true
        });
        assert_eq!(path.passes(), passes, "{text}");
        let allowed = passes * path.steps.len() * json.len();
        assert!(read.get() <= allowed, "{text} read {read:?} bytes");
    }
}

#[test]
fn a_walk_ends_within_an_object_once_its_result_is_not_wanted() {
    let json = format!("{}1{}", r#"{"a":[1,2,"#.repeat(30), "]}".repeat(30));
    let path: JsonPath = "..[?(@..missing)]".parse().unwrap();
    let members_read = |limit: usize| {
        let read = std::cell::Cell::new(0);
        path.is_in(&json, &|_| {
            read.update(|it| it + 1);
            read.get() < limit
        });
        read.get()
    };
    assert!(members_read(usize::MAX) > 1000);
    assert!(members_read(100) < 300);
}
