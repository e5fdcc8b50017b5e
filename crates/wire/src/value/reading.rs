/// What the name of a field or a column tells about its values, beyond what their text does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Any,
    /// A name or an ID, which is text whatever it spells.
    Name,
    /// Text in which all numbers count by value.
    Version,
    /// A label's value. Without a unit it is text, since `1.10` is a version there.
    Label,
    /// An amount of a resource, so that `1` equals `1.0`.
    Quantity,
    /// A duration, which is in seconds if it has no unit.
    Seconds,
}

const NAME_ENDINGS: [&str; 3] = ["name", "names", "namespace"];
const NAMES: [&str; 4] = ["id", "key", "node", "uid"];
const LABEL_MAPS: [&str; 4] = ["labels", "matchLabels", "nodeSelector", "selector"];
const RESOURCE_LISTS: [&str; 7] = [
    "allocatable",
    "capacity",
    "hard",
    "limits",
    "overhead",
    "requests",
    "used",
];

impl Reading {
    /// Takes the keys of a path, or the name of a column.
    pub(crate) fn of<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        let keys = Vec::from_iter(keys);
        let last = keys.last().copied().unwrap_or_default();
        let lower = last.to_ascii_lowercase();
        let passes = |maps: &[&str]| keys.iter().any(|key| maps.contains(key));
        if NAME_ENDINGS.iter().any(|it| lower.ends_with(it))
            || NAMES.contains(&&*lower)
            || last.ends_with("ID")
        {
            Self::Name
        } else if lower.ends_with("version") || lower.ends_with("versions") || lower == "tag" {
            Self::Version
        } else if passes(&LABEL_MAPS) {
            Self::Label
        } else if last.ends_with("Seconds") {
            Self::Seconds
        } else if passes(&RESOURCE_LISTS) {
            Self::Quantity
        } else {
            Self::Any
        }
    }
}
