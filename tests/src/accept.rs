//! `Accept` headers, as real clients send them.

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf,application/json";

pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,\
    application/json;as=Table;v=v1beta1;g=meta.k8s.io,application/json";

pub const DISCOVERY: &str = "\
    application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// The header that asks for metadata only, on a GET or a watch.
pub fn metadata(encoding: &str) -> String {
    format!("{encoding};as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
}

pub fn metadata_list(encoding: &str) -> String {
    format!("{encoding};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
}
