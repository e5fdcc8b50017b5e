//! The commands that ask an instance about objects.

mod changes;
mod get;
mod inspect;
mod listing;
mod named;
mod object;
mod problems;
mod report;
mod scope;
mod search;
mod tree;
mod url;

pub(crate) use self::{
    changes::{Changes, Diff},
    get::Get,
    inspect::Inspect,
    problems::Problems,
    search::Search,
    tree::Tree,
};
