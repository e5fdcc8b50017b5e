//! The commands that ask an instance about objects.

mod changes;
mod get;
mod listing;
mod object;
mod report;
mod scope;
mod search;
mod tree;
mod url;

pub(crate) use self::{
    changes::{Changes, Diff},
    get::Get,
    search::Search,
    tree::Tree,
};
