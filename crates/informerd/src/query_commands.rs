//! The commands that ask an instance about objects.

mod changes;
mod get;
mod inspect;
mod listing;
mod logs;
mod named;
mod object;
mod problems;
mod query;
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
    query::Query,
    search::Search,
    tree::Tree,
};
