//! A state that knows whether a handler has changed it.

use std::mem;
use std::ops::{Deref, DerefMut};

/// The state of a durable entity, which derefs to `T`.
///
/// A handler that borrows it mutably has it stored. A handler that only reads it writes nothing. A
/// change through a shared borrow, such as in a `Cell` or a `Mutex`, is not noticed.
#[derive(Debug)]
pub struct State<T> {
    value: T,
    is_changed: bool,
}

impl<T> State<T> {
    pub(super) fn new(value: T) -> Self {
        Self { value, is_changed: false }
    }

    /// Returns whether the state was borrowed mutably since the last call.
    pub(super) fn take_changed(&mut self) -> bool {
        mem::take(&mut self.is_changed)
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for State<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.is_changed = true;
        &mut self.value
    }
}
