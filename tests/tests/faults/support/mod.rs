//! What the tests of this program share: things that break, and readers for every format.

mod apiserver;
mod bed;
mod cable;
pub(crate) mod expect;
mod expiry;
mod feed;
mod format;
mod memory;
mod protobuf;
mod relay;
mod seen;
mod socket;
mod stream;

pub(crate) use self::{
    apiserver::{SecondApiserver, compact},
    bed::Bed,
    cable::Cable,
    feed::Break,
    format::{Format, Item, Listing},
    memory::{MIB, Memory},
    relay::{Action, FaultyRelay},
    seen::Seen,
    socket::Socket,
    stream::{Message, Stream, Verb},
};
pub(crate) use informerd_tests::{
    query::STREAM,
    server::{Server, json_response},
};
