//! `--record`: every change of the cached types, kept on disk so that any moment can be read.
//!
//! A [`Directory`] has a folder for each context, cluster and user, and a folder has *segments*. Each
//! is an SQLite file that stands alone: it begins with all the objects, and then has their changes.
//! So the oldest can be deleted, and damage to one leaves the others whole.
//!
//! ```text
//! Journal → Recorder → Writer → Merger → Appender → Segment → moment.rs, changes.rs → Record
//! ```
//!
//! This crate is internal to informerd and has no stable API.

mod appender;
mod changes;
mod codec;
mod directory;
mod documents;
mod error;
mod folder;
mod merger;
mod moment;
mod moments;
mod payload;
mod reader;
mod recorder;
mod segment;
#[cfg(test)]
mod tests;
mod time;
mod writer;

pub use self::{
    directory::{Directory, Limits},
    error::Error,
    recorder::Recorder,
};
