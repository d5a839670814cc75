//! The commands that a router sends to its router actor.

use crate::reference::{ActorRef, ReplyTo};

/// A request from a router to its router actor, which is the actor that owns the routees.
pub enum RouterCommand<M> {
    /// Change the routees, and reply with the new size or the reason why the change failed.
    Change(RouteeChange<M>, ReplyTo<Result<usize, String>>),
    /// Resize the pool to [`reviewed_size`](crate::pool::RouteePublisher::reviewed_size).
    Review,
}

/// A change to a router's routees.
pub enum RouteeChange<M> {
    /// Resize the pool to this many routees.
    Resize(usize),
    /// Add this routee.
    Add(ActorRef<M>),
    /// Remove this routee.
    Remove(ActorRef<M>),
}
