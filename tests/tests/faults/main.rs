//! informerd under faults and overload: it may forward or refuse, but is never silently wrong.
//!
//! These tests mostly wait, so give them more threads than there are cores: `--test-threads=6`.

mod aggregated;
mod apiservers;
mod auto;
mod busy_types;
mod bypass;
mod cache_dir;
mod chained;
mod cold;
mod crashes;
mod crds;
mod etcd;
mod events;
mod informers;
mod isolation;
mod lag;
mod limits;
mod memory_limit;
mod no_bookmarks;
mod offline;
mod on_demand;
mod read_your_writes;
mod relists;
mod replicas;
#[cfg(target_os = "linux")]
mod resize;
mod reviews;
mod rolling_restarts;
mod serve_stale;
mod slow_clients;
mod slow_link;
mod staleness;
mod strict;
mod support;
mod suspend;
mod topology;
mod upgrades;
mod upstream_errors;
mod verify;
mod write_barriers;
