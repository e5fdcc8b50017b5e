//! The settings of one cached type.

use informerd_store::{Index, ListSelectors};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceOptions {
    pub selectors: ListSelectors,
    pub drop_managed_fields: bool,
    pub indexes: Vec<Index>,
    pub role: Role,
    /// The component that will give the type a [`Transform`](crate::Transform). The type isn't
    /// listed until then.
    pub transformed_by: Option<Component>,
}

/// The name of a component that builds on the registry, as messages print it.
pub type Component = &'static str;

/// Who reads a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The proxy's clients.
    #[default]
    Served,
    /// One component alone. Clients may have another cache of the same type.
    Private(Component),
    /// An informer of the library.
    Embedded,
}

impl ResourceOptions {
    /// Whether clients read the objects as upstream has them, so that upstream can answer too.
    pub fn is_served_unchanged(&self) -> bool {
        self.role.serves_clients() && !self.is_view()
    }

    /// Whether the objects are transformed, and so can change while their versions don't.
    pub(crate) fn is_view(&self) -> bool {
        self.transformed_by.is_some()
    }
}

impl Role {
    /// Whether the proxy's clients read the cache, and so may want Tables and indexes.
    pub(crate) fn serves_clients(self) -> bool {
        self == Self::Served
    }

    /// Whether the cache is proved current, and checked against each new apiserver. The library's
    /// informers promise no more than client-go's, and so cost upstream no more.
    pub(crate) fn promises_freshness(self) -> bool {
        self != Self::Embedded
    }

    /// Whether a component depends on the cache all the time, though it may seldom read it.
    pub(crate) fn is_always_followed(self) -> bool {
        self.private_to().is_some()
    }

    pub(crate) fn private_to(self) -> Option<Component> {
        match self {
            Self::Private(component) => Some(component),
            Self::Served | Self::Embedded => None,
        }
    }
}
