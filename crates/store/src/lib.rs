//! Kubernetes objects, and the structures that hold them.
//!
//! An [`Object`] is the apiserver's own bytes. A [`Snapshot`] holds the objects of one type at one
//! version, with indexes that a [`Selection`] uses. A [`History`] holds the latest changes. Nothing here
//! does I/O, waits or reads the clock.
//!
//! This crate is internal to informerd and has no stable API.

mod codec;
mod compressor;
mod dictionary;
mod history;
mod index;
mod index_key;
mod json_parts;
mod list_selectors;
mod memory;
mod object;
mod page;
mod paging;
mod payload;
mod ranked_set;
mod scan;
mod selection;
mod snapshot;
mod strings;
#[cfg(test)]
mod tests;
mod type_info;
mod watchable;

pub use self::{
    compressor::Compressor,
    history::{Arrival, Change, EventForm, History},
    index::Index,
    index_key::IndexHash,
    list_selectors::ListSelectors,
    memory::{MemoryPool, Reservation},
    object::{Object, ObjectId, key},
    page::PageQuery,
    paging::PagingSnapshots,
    scan::Scan,
    selection::{Selection, SelectionError},
    snapshot::{GenerationId, Snapshot},
    type_info::{TypeInfo, WatchCache},
};
