/// The objects that a read or a write may touch. The default is all of a type's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyFilter {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl KeyFilter {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
        agree(&self.namespace, &other.namespace) && agree(&self.name, &other.name)
    }
}

/// The widest collection of a type that a reader may list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ListPermission {
    Nothing,
    /// The namespace of its read.
    Namespace,
    Cluster,
}
