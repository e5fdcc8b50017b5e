//! Free loopback ports, in place of the network that a compose project has to itself.

use anyhow::Result;
use informerd_tests::free_port;
use regex::Regex;
use std::{cell::RefCell, collections::BTreeMap};

#[derive(Default)]
pub(super) struct Ports(RefCell<BTreeMap<u64, u16>>);

impl Ports {
    fn get(&self, port: u64) -> Result<u16> {
        Ok(*self.0.borrow_mut().entry(port).or_insert(free_port()?))
    }

    /// Moves the addresses in `text` to loopback. It takes any four digits for a port, at the start
    /// or after `:` or `=`. A free port has five.
    pub(super) fn rewrite(&self, text: &str) -> Result<String> {
        let (mut rewritten, mut done) = (String::new(), 0);
        for found in Regex::new(r"(?:^|[:=])(\d{4})\b")?.captures_iter(text) {
            let port = found.get(1).expect("the group is not optional");
            rewritten += &text[done..port.start()];
            rewritten += &self.get(port.as_str().parse()?)?.to_string();
            done = port.end();
        }
        Ok((rewritten + &text[done..]).replace("0.0.0.0", "127.0.0.1"))
    }
}
