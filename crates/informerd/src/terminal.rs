use std::fmt::Display;

/// With an escape in place of whatever a terminal would act on, or would not show.
pub(crate) fn plain(text: impl Display) -> String {
    let escape = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.to_string().chars().map(escape).collect()
}
