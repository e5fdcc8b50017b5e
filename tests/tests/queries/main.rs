//! The queries under `/informerd/`, against a real control plane.

mod callers;
mod changes;
mod coverage;
mod guards;
mod history;
mod limits;
mod pages;
mod search;
mod support;
mod tree;
mod triage;
