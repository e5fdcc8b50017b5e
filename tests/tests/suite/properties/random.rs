//! Random values, from pools small enough for selectors to match often.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use std::env;

const KEYS: [&str; 3] = ["a", "in", "example.test/b"];
const VALUES: [&str; 5] = ["", "x", "in", "3", "07"];

/// Selectable fields, each with the values that it takes.
pub(super) type Fields = [(&'static str, &'static [&'static str])];

pub(super) const NAMES: &[&str] = &["a", "a-b", "a.b", "a0", "b", "c"];
pub(super) const NODES: &[&str] = &["", "one", "two"];
pub(super) const PHASES: &[&str] = &["Pending", "Running", "Failed"];

pub(super) const POD_FIELDS: &Fields = &[
    ("metadata.name", NAMES),
    ("spec.nodeName", NODES),
    ("status.phase", PHASES),
];
pub(super) const WIDGET_FIELDS: &Fields = &[
    ("metadata.name", NAMES),
    ("spec.color", &["", "red", r"a\,b"]),
    ("spec.size", &["", "0", "-1"]),
    ("spec.shiny", &["", "true", "false"]),
];

pub(crate) struct Random(fastrand::Rng);

impl Random {
    /// The test's own stream of the run's seed.
    pub(crate) fn new(stream: u64) -> Result<Self> {
        let seed = env::var("TESTBED_SEED").map_or(Ok(0), |seed| seed.parse::<u64>());
        let seed = seed.context("TESTBED_SEED must be a number")?;
        Ok(Self(fastrand::Rng::with_seed(seed << 8 | stream)))
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    pub(crate) fn chance(&mut self, percent: u8) -> bool {
        self.0.u8(..100) < percent
    }

    pub(crate) fn several<T>(
        &mut self,
        most: usize,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.0.usize(..=most)).map(|_| make(self)).collect()
    }

    /// A merge patch that sets or removes each label.
    pub(super) fn labels(&mut self) -> Value {
        let label = |key: &str| {
            let value = self.chance(70).then(|| self.pick(&VALUES));
            (key.to_owned(), json!(value))
        };
        KEYS.into_iter().map(label).collect::<Map<_, _>>().into()
    }

    /// Text that trips up whoever scans JSON carelessly.
    pub(crate) fn text(&mut self) -> String {
        let pieces = [
            "\"",
            "\\",
            "}",
            "]",
            ",",
            ":",
            "<",
            "\n",
            "\u{2028}",
            "é",
            "😀",
            "\"metadata\":{",
            "kind",
        ];
        self.several(5, |random| random.pick(&pieces)).concat()
    }

    pub(super) fn json(&mut self, depth: u8) -> Value {
        let keys = ["metadata", "resourceVersion", "kind", "items", "a\"b"];
        match self.0.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => self.text().into(),
            1 => self.0.i64(..).into(),
            2 => (self.0.f64() * 1e6).into(),
            3 => self.0.bool().into(),
            4 => self.several(3, |random| random.json(depth - 1)).into(),
            _ => Value::from_iter(
                self.several(3, |random| (random.pick(&keys), random.json(depth - 1))),
            ),
        }
    }

    pub(super) fn label_terms(&mut self) -> Vec<String> {
        self.several(2, Self::label_term)
    }

    fn label_term(&mut self) -> String {
        let (key, value, space) = (
            self.pick(&KEYS),
            self.pick(&VALUES),
            self.pick(&["", "", " "]),
        );
        match self.0.u8(..7) {
            0 => key.to_owned(),
            1 => format!("!{space}{key}"),
            2 => format!("{key}{space}{}{space}{value}", self.pick(&["=", "=="])),
            3 => format!("{key}!={value}"),
            4 => format!("{key}{}{}", self.pick(&["<", ">"]), self.pick(&[2, 5])),
            _ => {
                let (operator, other) = (self.pick(&["in", "notin"]), self.pick(&VALUES));
                format!("{key} {operator}{space}({value},{space}{other})")
            }
        }
    }

    pub(super) fn field_terms(&mut self, fields: &Fields) -> Vec<String> {
        let most = self.pick(&[0, 1, 2]);
        self.several(most, |random| random.field_term(fields))
    }

    fn field_term(&mut self, fields: &Fields) -> String {
        let (field, values) = self.pick(fields);
        [
            field,
            self.pick(&["=", "==", "!=", "!="]),
            self.pick(values),
        ]
        .concat()
    }

    pub(super) fn mangled_label_selector(&mut self) -> String {
        let selector = [self.label_term(), self.label_term()].join(",");
        self.mangle(selector)
    }

    pub(super) fn mangled_field_selector(&mut self) -> String {
        let selector = [self.field_term(POD_FIELDS), self.field_term(POD_FIELDS)].join(",");
        self.mangle(selector)
    }

    /// Makes a typing mistake or two, which may or may not leave it valid.
    fn mangle(&mut self, mut selector: String) -> String {
        for _ in 0..self.0.u8(1..=2) {
            let at = self.0.usize(..selector.len());
            if self.chance(40) {
                selector.remove(at);
            } else {
                selector.insert(at, char::from(self.pick(b",,,()!=<> \t\\/-.x0")));
            }
        }
        selector
    }
}
