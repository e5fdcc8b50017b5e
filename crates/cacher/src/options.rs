//! The settings of one cached type.

use informerd_store::{Index, ListSelectors};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceOptions {
    pub selectors: ListSelectors,
    pub drop_managed_fields: bool,
    pub indexes: Vec<Index>,
    pub role: Role,
}

/// What a cache is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Answering clients.
    #[default]
    Served,
    /// Answering clients with what the registry's [`Filter`](crate::Filter) leaves of each object.
    Filtered,
    /// Telling that filter what to do. No client reads it.
    Input,
    /// Feeding an informer of the library.
    Embedded,
}
