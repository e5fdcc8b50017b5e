//! A Table for `kubectl get`, which prints the same from much less than the apiserver sends.
//!
//! kubectl decodes each row's metadata three times, and after ten pages it asks for only five a second.

use crate::request::{RequestInfo, is_kubectl};
use http::header;
use informerd_store::TypeInfo;
use informerd_wire::{
    accept::{Include, Representation},
    options::{List, Read},
};
use std::borrow::Cow;

/// The default of `--chunk-size`. Any other size is the user's choice.
const DEFAULT_LIMIT: usize = 500;

/// Later releases align the columns of each page by themselves, so the pages show in what they
/// print: see `printTable` in cli-runtime's `pkg/printers/tableprinter.go`.
const LAST_TO_ALIGN_ALL_PAGES: u32 = 36;

/// Leaves out of a list's rows the metadata that kubectl doesn't read.
pub(super) fn representation(request: &RequestInfo, asked: Representation) -> Representation {
    let is_default = asked == Representation::Table(Include::Metadata)
        && request.query.get("includeObject").is_none();
    match is_default && matches!(request.read, Ok(Read::List(_))) && is_get(request) {
        true => Representation::Table(Include::Printed),
        false => asked,
    }
}

/// Drops the `limit` of a list whose pages kubectl would only join again.
pub(super) fn without_pages<'a>(
    request: &RequestInfo,
    list: &'a List,
    representation: Representation,
    type_info: &TypeInfo,
) -> Cow<'a, List> {
    let joins_pages = representation == Representation::Table(Include::Printed)
        && list.limit.is_some_and(|it| it.get() == DEFAULT_LIMIT)
        && minor_version(request.header(header::USER_AGENT))
            .is_some_and(|it| it <= LAST_TO_ALIGN_ALL_PAGES)
        // The apiserver sorts such a Table within each page.
        && type_info.table.as_ref().is_some_and(|it| !it.is_ranked());
    match joins_pages {
        true => Cow::Owned(List {
            limit: None,
            ..list.clone()
        }),
        false => Cow::Borrowed(list),
    }
}

/// Since 1.22 kubectl names its command, whatever its file is called. A plugin that borrows
/// kubectl's `User-Agent` is built without a release's version, and may read any metadata.
fn is_get(request: &RequestInfo) -> bool {
    let agent = request.header(header::USER_AGENT);
    match request.header("kubectl-command") {
        b"" => is_kubectl(agent) && minor_version(agent).is_some(),
        command => command == b"kubectl get",
    }
}

/// The 34 of `kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1`.
fn minor_version(agent: &[u8]) -> Option<u32> {
    let (_, version) = str::from_utf8(agent).ok()?.split_once('/')?;
    version.strip_prefix("v1.")?.split('.').next()?.parse().ok()
}
