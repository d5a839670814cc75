//! Starting a node, so that it joins its cluster.

use std::sync::Arc;

use airside_core::internal::actors::root;
use airside_core::internal::runtime::start_single_runtime;
use airside_core::internal::wire::{export, set_address};
use airside_core::{ActorSystem, Config, Extensions, Props};
use airside_remote::{Network, Platform};

use super::{Cluster, run_on};
use crate::context::ClusterContext;
use crate::error::JoinError;
use crate::kv_store::KvStore;
use crate::membership::{MembershipTask, NodeMetadata};
use crate::receptionist::{RECEPTIONIST_EXPORT_ID, RECEPTIONIST_NAME, Receptionist};
use crate::routing::Kinds;
use crate::settings::ClusterSettings;
#[cfg(feature = "entities")]
use crate::sharding::Sharding;
use crate::topics::PubSub;

impl Cluster {
    /// Starts to listen and to look for the seeds. It returns without waiting for a seed.
    ///
    /// A voter stores its data in `disk` if that is given, and otherwise in its `data-dir`.
    pub async fn join(
        platform: Arc<dyn Platform>,
        disk: Option<Box<dyn KvStore>>,
        system: ActorSystem,
        settings: ClusterSettings,
        kinds: Kinds,
    ) -> Result<Self, JoinError> {
        // `start` runs on the network thread and does not yield once it listens. So no peer is
        // served before the node is complete.
        let start = Self::start(platform.clone(), disk, system, settings, kinds);
        let mut stop_if_cancelled = StopOnDrop(Some(&*platform));
        let joined =
            run_on(&platform.task_spawner(), start).await.unwrap_or(Err(JoinError::Stopped));
        stop_if_cancelled.disarm();
        if joined.is_err() {
            platform.stop().await;
        }
        joined
    }

    #[cfg_attr(not(feature = "entities"), expect(unused_variables))]
    async fn start(
        platform: Arc<dyn Platform>,
        disk: Option<Box<dyn KvStore>>,
        system: ActorSystem,
        mut settings: ClusterSettings,
        kinds: Kinds,
    ) -> Result<Self, JoinError> {
        let task_spawner = platform.task_spawner();
        let (network, events) = Network::start(
            platform,
            settings.remote.clone(),
            &settings.name,
            &settings.seeds,
            &system,
        )
        .await?;
        set_address(&system, network.id().address.to_string());
        if settings.quorum.standalone.is_some() {
            // The address is known only now, because the port may have been 0.
            settings.quorum.voters = vec![network.id().address.clone()];
        }
        let context = ClusterContext { network: network.clone(), view: Arc::default() };

        // System actors run on the network thread, so they answer even if user actors block.
        let system_actors =
            start_single_runtime("network", &Config::default(), Extensions::new(), task_spawner, 0)
                .expect("the default config is valid");
        let receptionist = start_receptionist(&context, &system_actors)?;

        #[cfg(feature = "entities")]
        let sharding = Sharding::start(
            &context,
            root(&system_actors),
            &receptionist,
            &system,
            &settings,
            disk,
        )
        .inspect_err(|_| network.abandon())?;
        let hosted_routees = Arc::default();
        let hosted_kinds = kinds
            .start_deployers(&context, root(&system), &hosted_routees)
            .inspect_err(|_| network.abandon())?;
        let metadata =
            NodeMetadata { roles: settings.roles.clone(), kinds: hosted_kinds, is_leaving: false };
        let view = context.view.clone();
        let membership =
            MembershipTask::start(network.clone(), events.membership, view, &settings, metadata);
        let pubsub = PubSub::start(&context, &system, &settings, events.channels);
        Ok(Self {
            context,
            system,
            system_actors,
            kinds,
            receptionist,
            hosted_routees,
            membership,
            pubsub,
            #[cfg(feature = "entities")]
            sharding,
        })
    }
}

/// Spawns and exports the receptionist. It must be the first actor that the node exports.
fn start_receptionist(
    context: &ClusterContext,
    system_actors: &ActorSystem,
) -> Result<Receptionist, JoinError> {
    let receptionist = Receptionist::default();
    let props = Props::new({
        let receptionist = receptionist.clone();
        move || receptionist.clone()
    });
    let actor = root(system_actors).spawn_internal(RECEPTIONIST_NAME, props)?;
    let wire = export(&actor, context.resolver());
    debug_assert_eq!(wire.export, RECEPTIONIST_EXPORT_ID, "peers assume this export id");
    Ok(receptionist)
}

/// Stops the platform if a join is cancelled, which would otherwise leave a running node to which
/// nobody has a handle.
struct StopOnDrop<'a>(Option<&'a dyn Platform>);

impl StopOnDrop<'_> {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(platform) = self.0 {
            drop(platform.stop());
        }
    }
}
