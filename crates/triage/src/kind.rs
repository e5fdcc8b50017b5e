use informerd_store::TypeInfo;

/// An API group and a kind, which name a type in any version.
pub(crate) type Kind<'a> = (&'a str, &'a str);

pub(crate) const POD: Kind<'_> = ("", "Pod");
pub(crate) const CLAIM: Kind<'_> = ("", "PersistentVolumeClaim");
pub(crate) const EVENT: Kind<'_> = ("", "Event");
pub(crate) const NODE: Kind<'_> = ("", "Node");
pub(crate) const SERVICE: Kind<'_> = ("", "Service");
pub(crate) const DEPLOYMENT: Kind<'_> = ("apps", "Deployment");
pub(crate) const REPLICA_SET: Kind<'_> = ("apps", "ReplicaSet");
pub(crate) const STATEFUL_SET: Kind<'_> = ("apps", "StatefulSet");
pub(crate) const DAEMON_SET: Kind<'_> = ("apps", "DaemonSet");
pub(crate) const JOB: Kind<'_> = ("batch", "Job");
pub(crate) const CRON_JOB: Kind<'_> = ("batch", "CronJob");
pub(crate) const REPLICATION_CONTROLLER: Kind<'_> = ("", "ReplicationController");

/// Pods, and the built-in kinds that make them.
pub(crate) const WORKLOADS: [Kind<'_>; 7] = [
    POD,
    DEPLOYMENT,
    REPLICA_SET,
    STATEFUL_SET,
    DAEMON_SET,
    JOB,
    CRON_JOB,
];

pub(crate) fn of_type(type_info: &TypeInfo) -> Kind<'_> {
    (&type_info.resource.group, &type_info.kind)
}

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}
