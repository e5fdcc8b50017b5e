/// The annotation by which a Service opts in.
pub(crate) const TOPOLOGY_KEYS: &str = "openyurt.io/topologyKeys";
/// The annotation that gives an object a new version, and nothing else.
pub(crate) const UPDATE_TRIGGER: &str = "openyurt.io/update-trigger";
/// The annotation in which informerd's own controller says which changes a trigger announces.
pub(crate) const INPUT_VERSIONS: &str = "informerd/input-versions";
/// The label that names a Node's pool.
pub(crate) const NODE_POOL: &str = "apps.openyurt.io/nodepool";
/// The label that names a slice's Service.
pub(crate) const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

pub(crate) const POOLS_GROUP: &str = "apps.openyurt.io";
pub(crate) const SLICES_GROUP: &str = "discovery.k8s.io";
