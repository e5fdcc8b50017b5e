//! Feeds each parser seeded input that is nearly right. None may panic, and what one accepts must
//! mean what was written. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or another run.

use crate::{
    ContinueToken, Document, Encoding, ResourceVersion, Status, TypeOrigin,
    accept::Accept,
    event::{self, EventType, Frames},
    fields::FieldSelector,
    json::{Node, UNPACED},
    json_path::{JsonPath, Scalars},
    labels::{LabelSelector, Test},
    list::{self, ListMeta},
    list_query::{Condition, ListQuery, Position, SortBy},
    options::{Get, Read, VersionMatch},
    parameters::Parameters,
    partial,
    path::{ResourcePath, escape_segment},
    pretty::Indenter,
    projection::Projection,
    protobuf::{self, Message},
    table::{Column, Timestamp},
    value::{Reading, Scalar},
};
use proptest::{
    collection::{btree_set, vec},
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, contextualize_config},
};

fn seeded() -> Config {
    contextualize_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// Text made of a grammar's own words, separated by `|`, with a stray character now and then.
fn soup(words: &'static str) -> impl Strategy<Value = String> {
    let word = prop_oneof![
        15 => select(words.split('|').collect::<Vec<_>>()).prop_map(str::to_owned),
        1 => any::<char>().prop_map(String::from),
    ];
    vec(word, 0..14).prop_map(|words| words.concat())
}

fn encoding() -> impl Strategy<Value = Encoding> {
    select(&[Encoding::Json, Encoding::Protobuf][..])
}

const METADATA: &str = r#"{"name":"a","resourceVersion":"7","labels":{"é":"\n"},"ownerReferences":[{"controller":true}]}"#;

fn frame(encoding: Encoding, event: EventType) -> Vec<u8> {
    let mut frame = Vec::new();
    event::encode(encoding, event, &mut frame, |out| match encoding {
        Encoding::Json => partial::write_json(TypeOrigin::BuiltIn, METADATA.as_bytes(), out),
        Encoding::Protobuf => {
            protobuf::write_envelope(out, "v1", "Pod", &partial::to_protobuf(METADATA.as_bytes()));
        }
    });
    frame
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_regular_path_means_the_same_when_resolved(
        rest in soup("/|/|/|/|watch|namespaces|pods|status|a|.|..|%2F|%2e|%|%ff|%00"),
    ) {
        let text = format!("/api/v1/{rest}");
        let resolved = ResourcePath::parse_resolved(&text);
        if let Some(path) = ResourcePath::parse(&text).filter(|it| it.regular) {
            prop_assert_eq!(Some(path), resolved);
        }
    }

    #[test]
    fn an_escaped_name_is_read_back(name in "[^/]{1,8}") {
        let path = ResourcePath::parse(&format!("/api/v1/nodes/{}", escape_segment(&name)));
        prop_assert_eq!(path.and_then(|it| it.name), Some(name));
    }

    #[test]
    fn a_query_means_the_same_when_written_again(
        text in soup("&watch=|&limit=|&continue=|&resourceVersion=|&resourceVersionMatch=\
            |&sendInitialEvents=|&timeoutSeconds=|&timeout=|&labelSelector=|Exact|NotOlderThan\
            |0|1|-|99999999999999999999|s|.|%|%3D|+|;|&"),
    ) {
        let path = ResourcePath::parse("/api/v1/pods").unwrap();
        let query = Parameters::parse(&text);
        let read = Read::parse(&path, &query);
        if query.intact() {
            prop_assert_eq!(read, Read::parse(&path, &Parameters::parse(&query.url("")[1..])));
        } else {
            prop_assert!(read.is_err());
        }
    }

    #[test]
    fn spaces_around_a_label_selector_change_nothing(
        text in soup("a|b/c|1|-| |,|,|=|==|!=|!|(|)|<|>| in | notin "),
    ) {
        prop_assert_eq!(LabelSelector::parse(&text), LabelSelector::parse(&format!(" {text}\t")));
    }

    #[test]
    fn what_a_selector_implies_holds_of_all_that_it_selects(
        tests in vec(select(&["k", "!k", "k=1", "k=2", "k!=1", "k in (1,3)", "k notin (1,2)", "k>1", "k>2", "k<2", "k<3", "j"][..]), 3),
        value in proptest::option::of(select(&["", "1", "2", "3", "x"][..])),
    ) {
        let narrow = LabelSelector::parse(&tests[..2].join(",")).unwrap();
        let wide = LabelSelector::parse(tests[2]).unwrap();
        let label = |key: &str| value.filter(|_| key == "k");
        prop_assert!(!narrow.implies(&wide) || !narrow.matches(label) || wide.matches(label));
        prop_assert!(narrow.implies(&narrow));
    }

    #[test]
    fn a_set_of_label_values_is_read_back(values in btree_set("[a-z0-9]([a-z._-]?[a-z])?", 1..5)) {
        let text = format!("k notin ({})", Vec::from_iter(values.clone()).join(" ,"));
        let selector = LabelSelector::parse(&text).unwrap();
        prop_assert_eq!(&selector.requirements()[0].test, &Test::NotIn(values));
    }

    #[test]
    fn a_field_selector_has_no_more_terms_than_operators(text in soup(r"a|.|,|,|=|=|==|!=|!|\")) {
        let terms = FieldSelector::parse(&text).map_or(0, |it| it.terms().len());
        prop_assert!(terms <= text.matches('=').count());
    }

    #[test]
    fn an_escaped_field_value_is_read_back(value in soup(r"a|,|=|!|\")) {
        let escaped = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let selector = FieldSelector::parse(&format!("f={escaped}"));
        prop_assert_eq!(selector, Some(FieldSelector::requiring("f", &value)));
    }

    #[test]
    fn protobuf_is_chosen_only_when_it_is_named(
        header in soup("application/json|application/vnd.kubernetes.protobuf|*/*|a/*|,|,|;| \
            |;q=|0.5|NaN|;as=Table|;as=PartialObjectMetadata|;g=meta.k8s.io;v=v1|;pretty=1"),
    ) {
        let read = Read::Get(Get { name: "a".into(), at: VersionMatch::Latest });
        let choice = Accept::parse(&header, &read, &Parameters::default()).first(TypeOrigin::BuiltIn);
        let chosen = choice.is_some_and(|it| it.representation.encoding() == Encoding::Protobuf);
        prop_assert!(!chosen || header.contains("protobuf"));
    }

    #[test]
    fn a_token_is_read_back_or_refused(version: u64, start in soup("/|a|b|.|\"|\0")) {
        let token = ContinueToken { version: ResourceVersion(version), start, is_sharded: version % 2 == 0 };
        prop_assert!(ContinueToken::decode(&token.encode()).is_none_or(|it| it == token));
    }

    #[test]
    fn a_damaged_token_never_leaves_its_scope(at: Index, damage in "[A-Za-z0-9_=-]{0,2}") {
        let mut text = ContinueToken { version: ResourceVersion(7), start: "/a/.b\0".into(), is_sharded: false }.encode();
        let at = at.index(text.len());
        text.replace_range(at..=at, &damage);
        let token = ContinueToken::decode(&text);
        prop_assert!(token.is_none_or(|it| it.key().split('/').all(|it| it != "..")));
    }

    #[test]
    fn frames_are_the_same_wherever_chunks_end(encoding in encoding(), size in 1..400usize) {
        let sent = [EventType::Added, EventType::Bookmark, EventType::Deleted];
        let stream = sent.map(|event| frame(encoding, event)).concat();
        let (mut frames, mut received) = (Frames::new(encoding, 1000), Vec::new());
        for chunk in stream.chunks(size) {
            frames.push(chunk);
            while let Some(frame) = frames.pop()? {
                let (event, object) = event::decode(encoding, &frame, 2)?;
                prop_assert_eq!(object.metadata()?.version, Some(ResourceVersion(7)));
                received.push(event);
            }
        }
        prop_assert!(frames.is_empty());
        prop_assert_eq!(received, sent);
    }

    #[test]
    fn a_damaged_stream_gives_no_more_than_it_holds(
        encoding in encoding(),
        damage in vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut stream = frame(encoding, EventType::Added).repeat(2);
        for (at, byte) in damage {
            *at.get_mut(&mut stream) = byte;
        }
        let (mut frames, mut taken) = (Frames::new(encoding, 1000), 0);
        frames.push(&stream);
        while let Ok(Some(frame)) = frames.pop() {
            taken += frame.len();
            if let Ok((_, document)) = event::decode(encoding, &frame, 2) {
                read_in_every_way(document);
            }
        }
        prop_assert!(taken <= stream.len());
    }

    #[test]
    fn a_projection_is_json(paths in soup(r"name|labels|ownerReferences|.|.|,|*|[*]|['|']|[0]|\")) {
        if let Ok(projection) = paths.parse::<Projection>() {
            let mut out = Vec::new();
            projection.put(METADATA.as_bytes(), &mut out);
            prop_assert!(serde_json::from_slice::<serde_json::Value>(&out)?.is_object());
        }
    }

    #[test]
    fn a_path_finds_the_same_with_and_without_a_tree(
        steps in vec(select(&[".name", ".labels", ".ownerReferences", ".controller", ".é", ".*", "[0]", "['']", "..", "[0,'name']", "[-1:]", "[?(@.controller==true)]"][..]), 1..4),
    ) {
        let path: JsonPath = steps.concat().parse().unwrap_or_else(|_| "name".parse().unwrap());
        let scalars = path.scalars_in(METADATA, Reading::Any, UNPACED);
        let in_text = scalars.iter().map(|it| it.text.clone());
        prop_assert_eq!(Vec::from_iter(in_text), path.scalars(&Node::new(METADATA)));
    }

    #[test]
    fn a_condition_that_is_accepted_can_be_tested(
        text in soup(r#"name|name|column:|.|[*]|['|']|[?(@.a=="b")]|"|=|=|!=|!|<|>=|~|-| |1|é|,|\|now|spec.|[?(|)]|@|:|{|}"#),
    ) {
        if let Ok(condition) = text.parse::<Condition>() {
            let predicate = condition.predicate(None, Timestamp::UNIX_EPOCH);
            // Only a negation holds where there is no value.
            prop_assert!(!predicate.holds(&Scalars::default(), &Scalars::default()) || text.contains('!'));
            predicate.holds(&Scalars::from_iter([Scalar::parse(&text, Reading::Any)]), &Scalars::default());
        }
        if let Ok(sort_by) = text.parse::<SortBy>() {
            sort_by.key_of_row(&text, METADATA);
        }
    }

    #[test]
    fn any_operand_is_equal_to_itself(
        text in soup("1|99999999999999999999|0|.|-|+|e|E|2147483647|Ei|m|y|d| (| ago)|2026-01-01T00:00:00|Z"),
    ) {
        let column = Column::find(&Node::new(r#"[{"name":"Age"}]"#), "Age").unwrap();
        if let Ok(condition) = format!("a={text}").parse::<Condition>() {
            let holds = |column, found| condition.predicate(column, Timestamp::UNIX_EPOCH).holds(&Scalars::from_iter([found]), &Scalars::default());
            prop_assert!(holds(None, Scalar::parse(&text, Reading::Any)));
            prop_assert!(holds(Some(&column), column.read(&text)));
        }
    }

    #[test]
    fn quantities_are_in_the_order_of_their_values(
        pair in vec((-2000..2000i128, select(&[("m", 1), ("", 1000), ("e1", 10_000), ("k", 1_000_000), ("Ki", 1_024_000)][..])), 2),
    ) {
        let [a, b] = [pair[0], pair[1]].map(|(tenths, (suffix, factor))| {
            (Scalar::parse(format!("{}{suffix}", tenths as f64 / 10.0), Reading::Any).value, tenths * factor)
        });
        prop_assert_eq!(a.0.cmp(&b.0), a.1.cmp(&b.1));
    }

    #[test]
    fn a_query_takes_back_its_own_token_and_leaves_none_of_its_parameters(
        text in soup("&where=a=1|&where=a=1|&sortBy=a|&countBy=a|&labelSelector=a|&limit=1|&continue=|b|-|%3D"),
    ) {
        let path = ResourcePath::parse("/api/v1/pods").unwrap();
        let mut rest = Parameters::parse(&text);
        if let Ok(query) = ListQuery::take(&path, &mut rest) {
            prop_assert!(rest.names().all(|it| ["labelSelector", "limit", "continue"].contains(&it)));
            let position = Position { skip: 3, ..Position::default() };
            let mut next = Parameters::parse(&text);
            next.set("continue", query.token(ResourceVersion(7), position.clone()));
            prop_assert!(ContinueToken::decode(next.get("continue").unwrap()).is_none());
            let next = ListQuery::take(&path, &mut next)?;
            prop_assert_eq!(next.position(), Some(&position));
        }
    }

    #[test]
    fn indenting_keeps_the_value(text in soup(r#"{|}|[|]|,|"k":|1|"\""|"\\"|"{,"|[]|{}"#)) {
        let mut indented = Vec::new();
        Indenter::default().indent(&mut text.as_bytes(), &mut indented, usize::MAX);
        read_in_every_way(Document::Json(Node::new(&text)));
        if let Ok(value) = serde_json::from_str::<serde_json::Value>(&text) {
            prop_assert_eq!(serde_json::from_slice(&indented).ok(), Some(value));
        }
    }
}

fn read_in_every_way(document: Document<'_>) {
    let _ = (
        document.metadata(),
        Status::read(&document),
        ListMeta::read(&document),
    );
    match &document {
        Document::Json(node) => {
            let metadata = node.get("metadata").unwrap_or(node);
            metadata.with("resourceVersion", Some("1"));
            partial::to_protobuf(metadata.raw().as_bytes());
        }
        Document::Protobuf { message, .. } => drop(Message::with(*message, 1, None)),
    }
    list::count(document);
}
