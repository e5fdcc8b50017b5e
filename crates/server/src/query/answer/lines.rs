//! A changed field as lines of plain text.

use super::FieldChange;
use serde_json::value::RawValue;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};
use std::{
    iter,
    time::{Duration, Instant},
};

/// After this time a diff is still true, but may be longer than it need be.
const MAX_DIFF_TIME: Duration = Duration::from_millis(100);
/// A longer text is shown as one value.
const MAX_LINES: usize = 100_000;

const BRIEF_VALUE_CHARS: usize = 60;
const BRIEF_LINE_CHARS: usize = 140;
const BRIEF_LINES: usize = 12;
/// How many characters an excerpt has before the first that differs.
const LEAD: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Long values and long diffs are cut short.
    Brief,
    Full,
}

impl FieldChange {
    /// `path: old -> new`, or for a text of several lines the path and then a diff. No line has a
    /// line feed, but each is users' text, which the caller must escape.
    pub fn lines(&self, detail: Detail) -> Vec<String> {
        let path = self.path.replace('\n', r"\n");
        if let Some((old, new)) = text(&self.old).zip(text(&self.new))
            && let 1..=MAX_LINES = old.matches('\n').count() + new.matches('\n').count()
            && old != new
        {
            let diff = diff(&old, &new, detail).into_iter();
            let diff = diff.map(|line| format!("  {line}"));
            return iter::once(format!("{path}:")).chain(diff).collect();
        }
        let [old, new] = [&self.old, &self.new].map(|it| match it.as_deref().map(RawValue::get) {
            None => "<none>".to_owned(),
            Some(Self::HIDDEN) => "<hidden>".to_owned(),
            // A client may have asked for indented JSON.
            Some(json) => json.lines().map(str::trim_start).collect(),
        });
        let cut = |text, other| detail.excerpt(text, other, BRIEF_VALUE_CHARS);
        vec![format!(
            "{path}: {} -> {}",
            cut(&old, &new),
            cut(&new, &old)
        )]
    }
}

/// Empty for an absent value, and `None` for one that is no string.
fn text(value: &Option<Box<RawValue>>) -> Option<String> {
    let parse = |it: &RawValue| serde_json::from_str(it.get()).ok();
    value.as_deref().map_or(Some(String::new()), parse)
}

fn diff(old: &str, new: &str, detail: Detail) -> Vec<String> {
    let differ_at_end =
        old.ends_with('\n') != new.ends_with('\n') && !old.is_empty() && !new.is_empty();
    let [old, new] = [old, new].map(|it| Vec::from_iter(it.split_inclusive('\n')));
    let deadline = Instant::now() + MAX_DIFF_TIME;
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let (context, most) = match detail {
        Detail::Brief => (1, BRIEF_LINES),
        Detail::Full => (3, usize::MAX),
    };
    let mut lines = Vec::new();
    for hunk in group_diff_ops(steps, context) {
        lines.extend(
            hunk.first()
                .map(|it| format!("@@ line {}", it.old_range().start + 1)),
        );
        for (tag, removed, added) in hunk.iter().map(|it| it.as_tag_tuple()) {
            let (removed, added) = (&old[removed], &new[added]);
            let sides = match tag {
                DiffTag::Equal => vec![(' ', removed, &[][..])],
                _ => vec![('-', removed, added), ('+', added, removed)],
            };
            for (sign, own, others) in sides {
                for (line, other) in own.iter().zip(others.iter().chain(iter::repeat(&""))) {
                    let text = detail.excerpt(line.trim_end_matches('\n'), other, BRIEF_LINE_CHARS);
                    lines.push(match differ_at_end && !line.ends_with('\n') {
                        true => format!("{sign} {text} (no line feed)"),
                        false => format!("{sign} {text}"),
                    });
                }
            }
        }
    }
    if let Some(more @ 2..) = lines.len().checked_sub(most) {
        lines.truncate(most);
        lines.push(format!("... and {more} more lines"));
    }
    lines
}

impl Detail {
    /// If brief, `most` characters of `text` that show where it begins to differ from `other`.
    fn excerpt(self, text: &str, other: &str, most: usize) -> String {
        if self == Self::Full || text.chars().nth(most).is_none() {
            return text.to_owned();
        }
        let same = text
            .chars()
            .zip(other.chars())
            .take_while(|(a, b)| a == b)
            .count();
        let start = if same + LEAD <= most { 0 } else { same - LEAD };
        let mut rest = text.chars().skip(start);
        let part = String::from_iter(rest.by_ref().take(most));
        let dots = |is_cut| if is_cut { "..." } else { "" };
        format!("{}{part}{}", dots(start > 0), dots(rest.next().is_some()))
    }
}

#[cfg(test)]
mod tests {
    use super::{Detail::*, *};
    use serde_json::{json, value::to_raw_value};

    fn lines(old: Option<&str>, new: &str, detail: Detail) -> Vec<String> {
        let raw = |text: &str| to_raw_value(&json!(text)).unwrap();
        let (path, old, new) = ("a".into(), old.map(raw), Some(raw(new)));
        FieldChange { path, old, new }.lines(detail)
    }

    #[test]
    fn a_file_is_compared_by_lines() {
        let file = String::from_iter((1..=50).map(|it| format!("n{it}\n")));
        let edited = lines(Some(&file), &file.replace("n20", "x"), Brief);
        assert_eq!(
            edited,
            [
                "a:",
                "  @@ line 19",
                "    n19",
                "  - n20",
                "  + x",
                "    n21"
            ]
        );
        let ended = lines(Some("b"), "b\n", Brief);
        assert_eq!(ended[2..], ["  - b (no line feed)", "  + b"]);
        assert_eq!(
            lines(None, &file, Brief)[12..],
            ["  + n11", "  ... and 39 more lines"]
        );
        assert_eq!(lines(None, &file, Full).len(), 52);
    }

    #[test]
    fn a_cut_value_shows_where_it_differs() {
        let [old, new] = ["1", "2"].map(|it| format!("{0}{it}{0}", "é".repeat(200)));
        for end in ["", "\n"] {
            let text = lines(Some(&(old.clone() + end)), &(new.clone() + end), Brief).concat();
            assert!(text.contains("é1é") && text.contains("é2é"), "{text}");
            assert!(!text.contains(&old), "{text}");
        }
        assert_eq!(
            lines(Some(&old), "b", Full),
            [format!("a: \"{old}\" -> \"b\"")]
        );
    }

    #[test]
    fn a_huge_text_is_one_value() {
        assert_eq!(lines(None, &"\n".repeat(MAX_LINES + 1), Brief).len(), 1);
    }
}
