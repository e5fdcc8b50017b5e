//! A type as a query across types reads it, which is as fresh as a LIST of it would be.

use super::CacheService;
use crate::request::RequestInfo;
use informerd_cacher::{
    KeyFilter, ListPermission, QueriedType, ReadOptions, Recency, TypeRead, WaitPolicy,
};
use informerd_wire::options::VersionMatch;

impl CacheService {
    /// Without a `request`, the type is read as an open watch has it.
    pub(crate) async fn read_type(
        &self,
        request: Option<&RequestInfo>,
        queried: &QueriedType,
        key_filter: KeyFilter,
        permission: ListPermission,
    ) -> Vec<TypeRead> {
        let at = request.map(|_| VersionMatch::Latest);
        let options = ReadOptions {
            key_filter,
            at,
            recency: request.map_or(Recency::Watched, |it| self.recency(it, at)),
            request: None,
            wait_policy: WaitPolicy::Long,
            permission,
        };
        let prepared = match self.topology_of(&queried.api.resource) {
            Some(topology) => topology.prepare(options.recency).await,
            None => Ok(None),
        };
        let stale_inputs = match prepared {
            Ok(age) => age,
            Err(miss) => {
                let (namespace, result) = (options.key_filter.namespace, Err(miss));
                return vec![TypeRead { namespace, result }];
            }
        };
        let mut reads = self.registry.read_type(queried, &options).await;
        for (cacher, read) in reads.iter_mut().flat_map(|it| &mut it.result) {
            if request.is_some() {
                cacher.note_hit();
            }
            read.stale = read.stale.max(stale_inputs);
        }
        reads
    }
}
