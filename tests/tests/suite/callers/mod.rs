//! `--auth caller`.

mod extensions;
mod identity;
mod logs;
mod matrix;
mod reviews;
mod tls;

use informerd_tests::fixture::Credential;

const READ: &[&str] = &["get", "list", "watch"];
