//! The typed name under which actors are registered for discovery.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

/// A name under which any number of actors that take `M` can be registered, on any node.
///
/// ```
/// # use airside_core::ServiceKey;
/// const PRINTERS: ServiceKey<String> = ServiceKey::new("printers");
/// ```
pub struct ServiceKey<M> {
    name: Cow<'static, str>,
    message: PhantomData<fn(M)>,
}

impl<M> ServiceKey<M> {
    /// Creates a key. A name has 1 to 1,024 bytes.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), message: PhantomData }
    }

    /// Creates a key whose name is known only at run time.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Cow::Owned(name.into()), message: PhantomData }
    }

    /// Returns the name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<M> Clone for ServiceKey<M> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), message: PhantomData }
    }
}

impl<M> fmt::Debug for ServiceKey<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServiceKey").field(&self.name).finish()
    }
}
