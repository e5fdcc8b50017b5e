//! What the Helm chart renders. The tests that install it are in tests/tests/node.

mod hooks;
mod roles;
mod values;
