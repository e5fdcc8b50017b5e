//! Things that break, and readers of answers in every format.

mod apiserver;
mod expiry;
mod fixture;
mod format;
mod memory;
mod pace;
mod reflector;
mod relay;
mod seen;
mod stream;

pub use self::{
    apiserver::{SecondApiserver, compact},
    fixture::FaultFixture,
    format::{Format, Item, Listing},
    memory::{MIB, Memory},
    pace::Pace,
    reflector::Break,
    relay::{Action, FaultyRelay},
    seen::Seen,
    stream::{Message, Stream, Verb},
};
