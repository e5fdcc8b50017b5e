//! Things that break, and readers of answers in every format.

mod apiserver;
mod bed;
mod expiry;
mod feed;
mod format;
mod memory;
mod relay;
mod seen;
mod stream;

pub use self::{
    apiserver::{SecondApiserver, compact},
    bed::Bed,
    feed::Break,
    format::{Format, Item, Listing},
    memory::{MIB, Memory},
    relay::{Action, FaultyRelay},
    seen::Seen,
    stream::{Message, Stream, Verb},
};
