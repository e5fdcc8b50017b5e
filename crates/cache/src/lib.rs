//! Kubernetes informers, listers and CRD helpers, on the cache that informerd runs on.

#![warn(missing_docs)]

pub mod crd;
pub mod informer;
