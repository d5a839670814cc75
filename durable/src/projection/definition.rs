//! The trait of a projection.

use std::time::SystemTime;

use airside_core::Failure;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::entity::Durable;

/// Reads every event of one durable type, on one node of the cluster at a time.
///
/// The events of one entity come in their order. The view is committed together with the positions
/// that have been read, so each event changes it exactly once. After a crash or a failure, `apply`
/// runs again for the events since the last commit, so any other effect happens at least once.
pub trait Projection: Sized + Send + 'static {
    /// The name of the projection. It follows the rules of [`Durable::NAME`], and must differ from
    /// the name of every entity type.
    const NAME: &'static str;

    /// Raising this rebuilds the view from the first event. A node never reads a view that a higher
    /// version has stored.
    const VERSION: u32 = 1;

    /// Whether a new or rebuilt projection may begin at the oldest event that is still kept. By
    /// default it refuses to run if any event has been trimmed.
    const SKIPS_TRIMMED_EVENTS: bool = false;

    /// The type whose events are read.
    type Source: Durable;

    /// What is stored for the projection, in at most 4 MiB. A larger view belongs in a database of
    /// your own, and this is then `()`.
    type View: Serialize + DeserializeOwned + Default + Clone + Send + 'static;

    /// Applies one event. After an error or a panic it is tried again, and is never skipped.
    fn apply(
        &mut self,
        event: StoredEvent<<Self::Source as Durable>::Event>,
        view: &mut Self::View,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Runs before the first event is applied, also after each rebuild, and may run more than once.
    /// Clear a view of your own here.
    fn reset(&mut self) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }
}

/// An event, and where it comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredEvent<E> {
    /// What the entity has emitted.
    pub event: E,
    /// The id of that entity.
    pub id: String,
    /// When it was emitted, by the store's clock.
    pub time: SystemTime,
    /// The entity's shard.
    pub shard: u16,
    /// The events of a shard are numbered from 1, without gaps. To apply each exactly once to a view
    /// of your own, keep each shard's last number there, and compare and set it with the view.
    pub number: u64,
}
