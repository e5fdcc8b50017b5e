use std::{
    fmt::Display,
    io::{self, Write},
};

/// Prints a line, and does not panic if the reader has closed the pipe, as `head` does.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Escapes each character that a terminal would act on, or would not show.
pub(crate) fn plain(text: impl Display) -> String {
    let escape = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.to_string().chars().map(escape).collect()
}
