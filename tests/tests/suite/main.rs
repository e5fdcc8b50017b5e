//! The informerd binary against a real control plane.
//!
//! This is one program, with a module for each topic, so that its tests can share a control plane.

mod support;
mod testbed;

/// Objects, lists and watches in JSON, held against the apiserver's.
mod api {
    mod fields;
    mod forwarding;
    mod get;
    mod labels;
    mod list;
    mod malformed;
    mod paging;
    mod versions;
    mod watch;
    mod writes;
}

/// The other forms in which clients ask for them.
mod forms {
    mod compact;
    mod discovery;
    mod gzip;
    mod kubectl_tables;
    mod metadata;
    mod negotiation;
    mod protobuf;
    mod served_versions;
    mod tables;
    mod time_cells;
    pub(crate) mod websocket;
}

/// What releases after 1.34 have added.
mod newer {
    mod kinds;
    mod managed_fields;
    mod mock;
    mod shards;
    mod streaming_gzip;
}

/// informerd's additions to the API.
mod extensions {
    mod indexes;
    mod projections;
    mod queries;
}

/// The settings and the output that an operator deals with.
mod operation {
    mod bad_input;
    mod check;
    mod config_files;
    mod crd;
    mod credentials;
    mod dry_runs;
    mod guards;
    mod lifecycle;
    mod listeners;
    mod local_users;
    mod narrowing;
    mod observing;
    mod reload;
    mod scope;
    mod settings;
    mod threads;
    mod write_kubeconfig;
}

/// The ways that lead to a cluster: kubeconfigs, credentials, gateways and proxies.
mod upstream {
    mod gateways;
    mod kubeconfigs;
    mod narrow_rights;
    mod oidc;
    mod plugins;
}

mod callers;
mod properties;
mod released;
