//! `--record`: the past, held against what the apiserver said at the time.

mod access;
mod bounds;
mod caches;
mod changes;
mod disk;
mod moments;
mod outages;
mod seeded;
mod support;
mod watch;
