//! Starting a projection, and the handle through which a program reaches it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::delivery::DeliveryError;
use airside_core::{ActorRef, AskError, ErrorKind, ReplyTo, SpawnError};

use super::Projection;
use super::entity::{ProjectionEntity, ProjectionMessage};
use super::poller::{self, UnreadShards};
use crate::entity::{Durable, DurableProps};
use crate::runtime::DurableRuntime;

/// A projection, wherever in the cluster it runs. Clones are cheap.
pub struct ProjectionRef<P: Projection>(ActorRef<ProjectionMessage<P::View>>);

impl<P: Projection> ProjectionRef<P> {
    /// Returns the view as it is now. It may not have the latest events yet.
    ///
    /// # Errors
    /// Fails for the same reasons as [`ActorRef::ask`].
    pub async fn view(&self, timeout: Duration) -> Result<P::View, AskError> {
        self.0.ask(ProjectionMessage::View, timeout).await
    }

    /// Empties the view, and returns when that is committed. The projection then reads all events
    /// again.
    ///
    /// # Errors
    /// Fails for the same reasons as [`ActorRef::ask`]. It also fails, and keeps the view, if events
    /// have been trimmed and [`Projection::SKIPS_TRIMMED_EVENTS`] is not set.
    pub async fn rebuild(&self, timeout: Duration) -> Result<(), AskError> {
        self.0.ask(ProjectionMessage::Rebuild, timeout).await?.map_err(|why| {
            let error = DeliveryError::after_delivery(ErrorKind::Failed).because(why);
            error.attempting(format_args!("rebuild {}", P::NAME))
        })
    }
}

/// Returns a ref that asks `projection` for its view.
pub fn view_ref<P: Projection>(projection: &ProjectionRef<P>) -> ActorRef<ReplyTo<P::View>> {
    projection.0.map(ProjectionMessage::View)
}

impl DurableRuntime {
    /// Offers to run the projection `P`.
    pub fn host_projection<P: Projection>(
        self: &Arc<Self>,
        props: DurableProps<P>,
    ) -> Result<ProjectionRef<P>, SpawnError> {
        let singleton = self.host_singleton(props.map(ProjectionEntity::new))?;
        let unread = Arc::new(UnreadShards::default());
        self.nudges.add_projection(P::NAME.into(), P::Source::NAME.into(), unread.clone());
        let actor = ActorRef::clone(&singleton);
        self.spawn(|runtime| async move { poller::run::<P>(&runtime, &singleton, &unread).await });
        Ok(ProjectionRef(actor))
    }
}

impl<P: Projection> Clone for ProjectionRef<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Projection> fmt::Debug for ProjectionRef<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProjectionRef").field(&P::NAME).finish()
    }
}
