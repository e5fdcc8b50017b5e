//! One informerd in front of several real control planes: `--contexts`, and `informerd run`.

mod bypass;
mod isolation;
mod kubeconfig;
mod laptop;
mod lifecycle;
mod names;
mod outages;
mod read_only;
mod routing;
mod run;
mod support;
mod terminal;
