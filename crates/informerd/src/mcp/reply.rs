//! What a command has printed, as one text of bounded size.

use crate::terminal::{Printed, plain};
use anyhow::{Error, Result};
use itertools::Itertools;
use std::process::ExitCode;

const MAX_BYTES: usize = 16_000;
const MAX_REMARK_BYTES: usize = 1_000;
const MAX_REMARKS_BYTES: usize = 4_000;
/// Left free for the name of the context, and the line that tells of a cut.
const MARGIN: usize = 600;
const MAX_NAME_BYTES: usize = 300;

/// What follows one of these in an error may be a plugin's output, or a part of the kubeconfig.
const LOGIN_FAILURES: [&str; 5] = [
    "the exec plugin",
    "can't use the cluster's credentials",
    "can't get credentials",
    "can't get your credentials",
    "can't prepare to connect",
];

pub(super) struct Reply {
    pub(super) text: String,
    /// The call has failed, and there is no part of an answer.
    pub(super) is_error: bool,
}

/// How a tool's answer is shortened.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    pub(super) keep: Keep,
    /// How to ask for less.
    pub(super) remedy: &'static str,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Keep {
    #[default]
    First,
    Last,
}

impl Reply {
    pub(super) fn new(printed: Printed, result: Result<ExitCode>, cut: Cut) -> Self {
        let Printed {
            answer,
            mut remarks,
        } = printed;
        let has_failed = !matches!(result, Ok(ExitCode::SUCCESS));
        // Only a wait that was in vain explains anything.
        remarks.retain(|it| has_failed || !it.starts_with("waiting: "));
        remarks.extend(result.err().map(|it| plain(format_args!("error: {it:#}"))));
        let remarks = remarks.iter().map(|it| bounded(it)).unique().join("");
        // Errors come last.
        let remarks = match Keep::Last.within(&remarks, MAX_REMARKS_BYTES) {
            kept if kept.len() < remarks.len() => {
                format!("note: earlier notes are left out\n{kept}")
            }
            _ => remarks,
        };
        Self {
            is_error: has_failed && answer.is_empty(),
            text: cut.apply(&answer, MAX_BYTES - MARGIN - remarks.len()) + &remarks,
        }
    }

    pub(super) fn of_error(error: Error) -> Self {
        Self::new(Printed::default(), Err(error), Cut::default())
    }

    /// The user may switch kubectl's context between two calls.
    pub(super) fn about(mut self, context: Option<String>) -> Self {
        if let Some(name) = context.map(plain) {
            let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
            self.text.insert_str(0, &format!("context: {name}\n"));
        }
        self
    }
}

impl Cut {
    fn apply(self, answer: &str, most: usize) -> String {
        let kept = self.keep.within(answer, most);
        let mut text = kept.to_owned();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        if kept.len() < answer.len() {
            let part = match self.keep {
                Keep::First => "first",
                Keep::Last => "last",
            };
            let (size, remedy) = (kept.len(), self.remedy);
            text += &format!("warning: the answer was cut to its {part} {size} bytes. {remedy}\n");
        }
        text
    }
}

impl Keep {
    /// At most `most` bytes, in whole lines unless that would lose half of them.
    fn within(self, text: &str, most: usize) -> &str {
        if text.len() <= most {
            return text;
        }
        let (part, lines) = match self {
            Self::First => {
                let part = &text[..text.floor_char_boundary(most)];
                (part, part.rfind('\n').map(|end| &part[..=end]))
            }
            Self::Last => {
                let part = &text[text.ceil_char_boundary(text.len() - most)..];
                (part, part.split_once('\n').map(|(_, rest)| rest))
            }
        };
        lines.filter(|it| it.len() > most / 2).unwrap_or(part)
    }
}

/// One remark as a line, without the details of a login.
fn bounded(remark: &str) -> String {
    let login = LOGIN_FAILURES.iter().filter_map(|it| remark.find(it)).min();
    let (text, end) = match login {
        Some(start) => (
            &remark[..start],
            "the login has failed. The user can see why with `informerd check --context NAME`",
        ),
        None if remark.len() > MAX_REMARK_BYTES => (remark, "..."),
        None => (remark, ""),
    };
    format!("{}{end}\n", Keep::First.within(text, MAX_REMARK_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reply_is_larger_than_the_bound() {
        for keep in [Keep::First, Keep::Last] {
            for answer in ["é".repeat(MAX_BYTES), "é\n".repeat(MAX_BYTES)] {
                let remarks = Vec::from_iter((0..99).map(|it| format!("{it}{}", "é".repeat(999))));
                let (printed, error) = (Printed { answer, remarks }, Error::msg("the cause"));
                let reply = Reply::new(
                    printed,
                    Err(error),
                    Cut {
                        keep,
                        remedy: "Ask for less.",
                    },
                );
                let text = reply.about(Some("é".repeat(MAX_BYTES))).text;
                assert!(
                    (MAX_BYTES / 2..=MAX_BYTES).contains(&text.len()),
                    "{}",
                    text.len()
                );
                assert!(text.contains(" bytes. Ask for less.\n") && text.ends_with("the cause\n"));
            }
        }
    }

    #[test]
    fn a_cut_keeps_whole_lines() {
        let text = "one\ntwo\nsix\n";
        assert_eq!(Keep::First.within(text, 10), "one\ntwo\n");
        assert_eq!(Keep::Last.within(text, 10), "two\nsix\n");
    }
}
