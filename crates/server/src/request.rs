//! What every step knows about a request, and how each says what became of it. This module
//! imports none of its siblings.

pub(crate) mod cache_only;
pub(crate) mod error;
pub(crate) mod info;
pub(crate) mod outcome;
