//! The Endpoints column of a Table, which is the one column that filtering changes. It follows
//! `formatEndpoints` and `formatDiscoveryEndpoints` in Kubernetes'
//! `pkg/printers/internalversion/printers.go`.

use crate::objects::is_endpoints;
use informerd_store::TypeInfo;
use informerd_wire::{json::Node, table::Row};
use std::borrow::Cow;

/// The apiserver prints this many addresses, and counts the rest.
const MAX_PRINTED: usize = 3;

/// Whether a view of this type can be served as a Table.
pub fn has_table(type_info: &TypeInfo) -> bool {
    column(type_info).is_some()
}

/// The row of a `filtered` object, given the row of its original.
pub(crate) fn row(type_info: &TypeInfo, original: &Row, filtered: &Node<'_>) -> Option<Row> {
    let cell = match is_endpoints(type_info) {
        true => endpoints_cell(filtered),
        false => slice_cell(filtered),
    };
    original.with_cell(column(type_info)?, &cell)
}

/// Returns `None` if the Table has a column that is unknown, and so may show hidden endpoints.
fn column(type_info: &TypeInfo) -> Option<usize> {
    const KNOWN: [&str; 5] = ["Name", "AddressType", "Ports", "Endpoints", "Age"];
    let names = type_info.table.as_ref()?.column_names();
    let all_known = names.iter().all(|name| KNOWN.contains(&name.as_str()));
    let position = names.iter().position(|name| name == "Endpoints");
    position.filter(|_| all_known)
}

/// The cell of an Endpoints object: each ready address, once for each port of its subset.
fn endpoints_cell(endpoints: &Node<'_>) -> String {
    if endpoints.each("subsets").next().is_none() {
        return "<none>".into();
    }
    let (mut printed, mut count) = (Vec::new(), 0);
    for subset in endpoints.each("subsets") {
        let ips = Vec::from_iter(subset.each("addresses").filter_map(|it| it.text("ip")));
        let mut ports = Vec::from_iter(subset.each("ports").map(|it| it.integer("port")));
        if ports.is_empty() {
            ports.push(None);
        }
        count += ips.len() * ports.len();
        let all = ports
            .iter()
            .flat_map(|port| ips.iter().map(|ip| host_and_port(ip, *port)));
        printed.extend(all.take(MAX_PRINTED - printed.len()));
    }
    abbreviate(&printed, count)
}

/// The cell of an EndpointSlice: each address, ready or not.
fn slice_cell(slice: &Node<'_>) -> String {
    let addresses = slice.each("endpoints").flat_map(|it| it.each("addresses"));
    let count = slice
        .each("endpoints")
        .flat_map(|it| it.each("addresses"))
        .count();
    let printed = addresses.filter_map(Node::string).map(Cow::into_owned);
    match count {
        0 => "<unset>".into(),
        _ => abbreviate(&Vec::from_iter(printed.take(MAX_PRINTED)), count),
    }
}

fn host_and_port(ip: &str, port: Option<i64>) -> String {
    match port {
        None => ip.to_owned(),
        Some(port) if ip.contains(':') => format!("[{ip}]:{port}"),
        Some(port) => format!("{ip}:{port}"),
    }
}

fn abbreviate(printed: &[String], count: usize) -> String {
    match count - printed.len() {
        0 => printed.join(","),
        rest => format!("{} + {rest} more...", printed.join(",")),
    }
}
