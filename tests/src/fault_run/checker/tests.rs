//! Each kind of violation is caught, and its nearest lawful neighbour is not.

use super::{Checker, Promise, RETENTION};
use crate::{
    fault_run::record::{
        Change, Demand, Effect, Kind, Object, Observation, Read, Record, Scope, Watch, Write,
    },
    faults::{Format, Item, Message, Verb},
};
use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

const MAX_LAG: Duration = Duration::from_secs(30);
const TOLERANCE: Duration = Duration::from_secs(20);

fn at(second: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(second)
}

fn item(name: &str, version: u64) -> Item {
    Item {
        key: format!("ns/{name}"),
        uid: format!("uid-{name}"),
        version,
        metadata: Some(1),
        content: Some(1),
    }
}

/// A change that is seen at the second that equals its version.
fn truth(name: &str, version: u64, tier: Option<&str>) -> Record {
    let item = item(name, version);
    let change = Change {
        key: item.key.clone(),
        version,
        after: tier.map(|tier| Object {
            item,
            tier: tier.to_owned(),
            stamp: format!("stamp-{version}"),
        }),
        seen: at(version),
    };
    Record::Truth(Kind::Pods, change)
}

/// The verdicts on `records`, given that `a` is made at 10, `b` at 20, `a` moves to the back tier
/// at 30 and `b` is deleted at 40.
fn verdicts(records: impl IntoIterator<Item = Record>) -> Vec<Promise> {
    let mut checker = Checker::new(MAX_LAG, TOLERANCE);
    // Observations may well arrive before the truth does.
    records.into_iter().for_each(|record| checker.add(record));
    for version in 1..100 {
        checker.add(Record::Tick {
            sent: at(version),
            version,
        });
    }
    checker.add(truth("a", 10, Some("front")));
    checker.add(truth("b", 20, Some("front")));
    checker.add(truth("a", 30, Some("back")));
    checker.add(truth("b", 40, None));
    checker.add(truth("last", 100, Some("none")));
    assert_eq!(checker.waiting(), 0);
    checker
        .violations
        .iter()
        .map(|(_, violation)| violation.promise)
        .collect()
}

fn list(second: u64, version: u64, items: &[(&str, u64)]) -> Read {
    Read {
        request: String::new(),
        format: Format::Json,
        scope: Scope::default(),
        demand: Demand::Unset,
        hit: true,
        warned: false,
        started: at(second),
        ended: at(second),
        version: Some(version),
        items: items
            .iter()
            .map(|&(name, version)| item(name, version))
            .collect(),
    }
}

/// The true list of version 20.
fn old_list(second: u64) -> Read {
    list(second, 20, &[("a", 10), ("b", 20)])
}

fn get(second: u64, name: &'static str, version: Option<u64>) -> Read {
    Read {
        scope: Scope {
            name: Some(name),
            ..Scope::default()
        },
        version: None,
        items: Vec::from_iter(version.map(|version| item(name, version))),
        ..list(second, 0, &[])
    }
}

/// A watch from version 10 that ends at second 45.
fn watch(messages: &[Message]) -> Watch {
    Watch {
        request: String::new(),
        format: Format::Json,
        scope: Scope::default(),
        hit: true,
        after: 10,
        messages: messages.to_vec(),
        started: at(10),
        ended: at(45),
    }
}

fn events() -> [Message; 3] {
    [
        Message::Change(Verb::Added, item("b", 20)),
        Message::Change(Verb::Modified, item("a", 30)),
        Message::Change(Verb::Deleted, item("b", 40)),
    ]
}

fn wrote(second: u64, name: &str, effect: Effect) -> Record {
    let write = Write {
        key: format!("ns/{name}"),
        effect,
        returned: at(second),
    };
    Record::Observed(Kind::Pods, Observation::Write(write))
}

impl From<Read> for Record {
    fn from(read: Read) -> Self {
        Self::Observed(Kind::Pods, Observation::Read(read))
    }
}

impl From<Watch> for Record {
    fn from(watch: Watch) -> Self {
        Self::Observed(Kind::Pods, Observation::Watch(watch))
    }
}

macro_rules! checked {
    ($($record:expr),+ => $($promise:ident)?) => {
        assert_eq!(verdicts([$(Record::from($record)),+]), [$(Promise::$promise)?] as [Promise; _])
    };
}

#[test]
fn a_list_must_be_the_state_at_its_version() {
    checked!(old_list(25) =>);
    checked!(list(25, 20, &[("a", 10)]) => SameAnswer);
    checked!(list(25, 20, &[("b", 20), ("a", 10)]) => SameAnswer);
    checked!(list(35, 30, &[("a", 10), ("b", 20)]) => SameAnswer);
    checked!(list(45, 40, &[("a", 30), ("b", 20)]) => SameAnswer);
    checked!(list(45, 90, &[("a", 30)]) => SameAnswer);
}

#[test]
fn an_object_must_have_its_true_content() {
    let mut altered = get(25, "a", Some(10));
    altered.items[0].content = Some(2);
    checked!(altered => SameAnswer);
    checked!(get(25, "a", Some(11)) => SameAnswer);
}

#[test]
fn a_list_must_have_the_version_asked_for() {
    checked!(Read { demand: Demand::Exact(20), ..old_list(90) } =>);
    checked!(Read { demand: Demand::Exact(21), ..old_list(25) } => SameAnswer);
    checked!(Read { demand: Demand::NotOlderThan(21), ..old_list(25) } => SameAnswer);
}

#[test]
fn a_read_must_show_the_writes_that_had_returned() {
    let update = || wrote(31, "a", Effect::Version(30));
    checked!(old_list(32) =>);
    checked!(update(), old_list(32) => ReadYourWrites);
    checked!(update(), Read { hit: false, ..old_list(32) } => ReadYourWrites);
    checked!(update(), Read { started: at(30), ..old_list(32) } =>);
    checked!(update(), get(32, "a", Some(10)) => ReadYourWrites);
    checked!(update(), get(32, "b", Some(20)) =>);
}

#[test]
fn a_read_must_show_creations_and_deletions() {
    let deletion = || wrote(41, "b", Effect::Removal("uid-b".into()));
    checked!(wrote(21, "b", Effect::Version(20)), get(22, "b", None) => ReadYourWrites);
    checked!(deletion(), get(42, "b", Some(20)) => ReadYourWrites);
    checked!(deletion(), get(42, "b", None) =>);
}

#[test]
fn a_failed_write_counts_only_if_it_had_taken_effect() {
    let failed = |second| wrote(second, "a", Effect::Perhaps("stamp-30".into()));
    checked!(failed(31), old_list(32) => ReadYourWrites);
    checked!(failed(29), old_list(32) =>);
}

#[test]
fn hits_in_one_format_never_get_older() {
    let newer = || get(31, "a", Some(30));
    checked!(newer(), old_list(32) => NeverBackwards);
    checked!(newer(), get(32, "a", Some(10)) => NeverBackwards);
    checked!(old_list(21), get(22, "b", None) => NeverBackwards);
    checked!(watch(&events()), get(46, "b", Some(20)) => NeverBackwards);
    checked!(newer(), get(32, "b", Some(20)) =>);
    checked!(newer(), Read { format: Format::Protobuf, ..old_list(32) } =>);
    checked!(Read { hit: false, ..newer() }, old_list(32) =>);
}

#[test]
fn a_hit_may_lag_only_so_far() {
    checked!(old_list(49) =>);
    checked!(old_list(51) => NoSilentStaleness);
    checked!(Record::Mended(at(50)), old_list(51) =>);
    checked!(Record::Mended(at(50)), old_list(71) => NoSilentStaleness);
}

#[test]
fn no_fault_excuses_a_hit_that_lags_too_far_without_a_warning() {
    let mended = || Record::Mended(at(59));
    checked!(mended(), old_list(60) =>);
    checked!(mended(), old_list(61) => NoSilentStaleness);
    checked!(mended(), get(61, "a", Some(10)) => NoSilentStaleness);
    checked!(mended(), get(61, "b", Some(20)) =>);
    checked!(mended(), get(71, "b", Some(20)) => NoSilentStaleness);
    checked!(mended(), Read { started: at(60), ..old_list(65) } =>);
    checked!(mended(), Read { warned: true, ..old_list(61) } =>);
    checked!(mended(), Read { hit: false, ..old_list(61) } =>);
}

#[test]
fn a_strict_read_may_not_lag_at_all() {
    checked!(Read { demand: Demand::Strict, ..old_list(29) } =>);
    checked!(Read { demand: Demand::Strict, ..old_list(31) } => NoSilentStaleness);
}

#[test]
fn a_watch_has_no_gap_and_no_repeat() {
    let [added, modified, deleted] = events();
    checked!(watch(&events()) =>);
    checked!(watch(&[added.clone(), Message::Error(410)]) =>);
    checked!(watch(&[added.clone(), deleted.clone()]) => NoGapNoRepeat);
    checked!(watch(&[added.clone(), added.clone()]) => NoGapNoRepeat);
    checked!(watch(&[modified, added]) => NoGapNoRepeat);
    checked!(Watch { after: 40, ..watch(&[deleted]) } => NoGapNoRepeat);
}

#[test]
fn a_bookmark_neither_skips_an_event_nor_goes_back() {
    let then = |version| watch(&[events()[0].clone(), Message::Bookmark(version)]);
    checked!(then(29) =>);
    checked!(then(30) => NoGapNoRepeat);
    checked!(then(19) => NoGapNoRepeat);
}

#[test]
fn an_object_that_leaves_a_selection_is_deleted_from_it() {
    let leaves = |verb| Watch {
        scope: Scope {
            tier: Some("front"),
            ..Scope::default()
        },
        ..watch(&[events()[0].clone(), Message::Change(verb, item("a", 30))])
    };
    checked!(leaves(Verb::Deleted) =>);
    checked!(leaves(Verb::Modified) => SameAnswer);
}

#[test]
fn a_watch_may_not_stay_open_while_it_falls_behind() {
    checked!(watch(&[]) => NoSilentStaleness);
    checked!(Watch { ended: at(39), ..watch(&[]) } =>);
}

#[test]
fn it_forgets_the_distant_past_but_not_the_present_state() {
    let mut checker = Checker::new(MAX_LAG, TOLERANCE);
    checker.add(truth("a", 1, Some("front")));
    for version in 2..20 * RETENTION.as_secs() {
        checker.add(truth("b", version, Some("front")));
        checker.add(list(version, version, &[("a", 1), ("b", version)]).into());
        checker.add(Record::Tick {
            sent: at(version),
            version,
        });
    }
    assert_eq!((checker.violations.len(), checker.waiting()), (0, 0));
    assert!(checker.size() < 4 * RETENTION.as_secs() as usize);
}
