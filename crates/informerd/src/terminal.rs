//! What the commands print. Others have written most of it, so none of it may act on a terminal.

mod capture;
mod escape;
pub(crate) mod go;
mod table;
mod yaml;

pub(crate) use self::{
    capture::{Printed, capture},
    escape::{exact, json, json_line, plain, plain_lines},
    table::Table,
    yaml::yaml,
};

use self::capture::divert;
use clap::ValueEnum;
use std::{
    fmt::Display,
    io::{self, Write},
};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

/// Prints a line, and does not panic if the reader has closed the pipe, as `head` does.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Prints a line about an answer on stderr, where it stays out of a pipe.
pub(crate) fn remark(line: impl Display) {
    let line = plain(line);
    if !divert(|it| it.remarks.push(line.clone())) {
        let _ = writeln!(io::stderr(), "{line}");
    }
}

/// Prints an answer. A closed pipe is no error, and a full disk is.
pub(crate) fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    match divert(|it| it.answer += &String::from_utf8_lossy(text.as_ref())) {
        true => Ok(()),
        false => ignore_closed_pipe(io::stdout().write_all(text.as_ref())),
    }
}

pub(crate) fn ignore_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
