//! A node's entities and singletons, from registering them to leaving.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::{Spawner, root, spawn_config_error};
use airside_core::internal::delivery::dead_letters;
use airside_core::internal::metrics::with_kind;
use airside_core::internal::runtime::default_spawner;
use airside_core::internal::util::LogThrottle;
use airside_core::{Actor, ActorRef, ActorSystem, Props, RemoteMessage, SpawnError, Supervision};
use airside_remote::NodeId;
use tokio::time::{sleep, timeout};

use super::entity_header::{SHARDS, SINGLETON_ID};
use super::entity_message::EntityMessage;
use super::entity_ref::Entities;
use super::entity_spawner::EntitySpawner;
use super::hooks::{NoHooks, ShardHooks};
use super::props::EntityProps;
use super::region::{Hosting, RegionEvent, ShardRegion};
use super::region_proxies::RegionProxies;
use super::region_proxy::{RegionProxy, ShardingContext};
use super::report::OwnershipReport;
use super::shard_proxy::ShardProxy;
use super::store_agreement::StoreAgreement;
use crate::context::ClusterContext;
use crate::error::JoinError;
use crate::kv_store::KvStore;
use crate::quorum::{QuorumHandle, is_durable_offer};
use crate::receptionist::Receptionist;
use crate::settings::ClusterSettings;

/// How often a leaving node checks the progress of its shard proxies.
const LEAVING_CHECK_PERIOD: Duration = Duration::from_millis(5);
/// At most this many stuck entities are reported in each period.
const STUCK_WARNINGS: u64 = 10;
const STUCK_WARNING_PERIOD: Duration = Duration::from_secs(60);

/// What a durable type needs besides its props.
pub struct DurableHosting<M> {
    /// This is 1 for a singleton, and otherwise [`SHARDS`].
    pub shards: u16,
    /// The hooks that claim each shard in the store, and flush its writes.
    pub hooks: Arc<dyn ShardHooks<M>>,
    /// The type is offered only while the quorum agrees on the store.
    pub agreement: Arc<StoreAgreement>,
}

/// The entities and singletons of one node, and the node's part in the quorum.
pub struct Sharding {
    quorum: QuorumHandle,
    regions: Arc<RegionProxies>,
    root: Spawner,
    receptionist: Receptionist,
    settings: ClusterSettings,
}

impl Sharding {
    /// Starts sharding, or returns `None` if the config lists no voters. It must be called on the
    /// network thread, where `system_actors` run.
    pub(crate) fn start(
        cluster: &ClusterContext,
        system_actors: &Spawner,
        receptionist: &Receptionist,
        system: &ActorSystem,
        settings: &ClusterSettings,
        disk: Option<Box<dyn KvStore>>,
    ) -> Result<Option<Self>, JoinError> {
        if settings.quorum.voters.is_empty() {
            return Ok(None);
        }
        let quorum =
            QuorumHandle::start(cluster, system_actors, receptionist, &settings.quorum, disk)?;
        let regions = Arc::new(RegionProxies::new(ShardingContext {
            cluster: cluster.clone(),
            ownership_state: quorum.ownership_state.clone(),
            settings: settings.entities.clone(),
            task_spawner: default_spawner(system),
            dead_letters: dead_letters(system),
            max_message: settings.remote.max_message,
            lease: settings.quorum.lease,
            parked_bytes: Default::default(),
            stuck_warnings: LogThrottle::new(STUCK_WARNINGS, STUCK_WARNING_PERIOD),
            is_closing: Default::default(),
        }));
        cluster.network.set_entity_ref_resolver(Arc::downgrade(&regions) as _);
        Ok(Some(Self {
            quorum,
            regions,
            root: root(system).clone(),
            receptionist: receptionist.clone(),
            settings: settings.clone(),
        }))
    }

    /// Returns the entities called `name`. This node also offers to host them, if it has the roles
    /// that `props` asks for.
    pub fn entities<A: Actor<Message: RemoteMessage>>(
        &self,
        name: &str,
        props: EntityProps<A>,
    ) -> Result<Entities<A::Message>, SpawnError> {
        self.host(name, SHARDS, props, Arc::new(NoHooks), None)?;
        self.entity_refs(name)
    }

    /// Offers to host the durable type `name`, if this node has the roles that `props` asks for.
    pub fn host_durable<A: Actor<Message: EntityMessage>>(
        &self,
        name: &str,
        props: EntityProps<A>,
        hosting: DurableHosting<A::Message>,
    ) -> Result<(), SpawnError> {
        self.host(name, hosting.shards, props, hosting.hooks, Some(hosting.agreement))
    }

    /// Returns the entities of the durable type `name`, whose number of shards is `shards`.
    pub fn durable_refs<M: RemoteMessage>(
        &self,
        name: &str,
        shards: u16,
    ) -> Result<Entities<M>, SpawnError> {
        Ok(Entities::new(self.region_proxy::<M>(name, shards)?))
    }

    /// Returns whether the entity type `name` is known not to be durable.
    pub fn is_plain_type(&self, name: &str) -> bool {
        let message = self.quorum.ownership_state.message_of(name);
        message.is_some_and(|message| !is_durable_offer(&message))
    }

    /// Returns the means to host durable types that use the store `store_id`. The caller must run
    /// it.
    pub fn store_agreement(&self, store_id: &str) -> StoreAgreement {
        StoreAgreement::new(self.quorum.ownership_state.clone(), store_id)
    }

    /// Returns the node to which a shard of the entity type `name` is granted.
    pub fn owner(&self, name: &str, shard: u16) -> Option<NodeId> {
        let table = self.quorum.ownership_state.table();
        table.holders.get(&table.grant(name, shard)?.lease).cloned()
    }

    /// Returns the singleton called `name`. This node also offers to host it, if it has the roles
    /// that `props` asks for.
    pub fn singleton<A: Actor<Message: RemoteMessage>>(
        &self,
        name: &str,
        props: EntityProps<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        self.host(name, 1, props, Arc::new(NoHooks), None)?;
        self.singleton_ref(name)
    }

    /// Returns the entities called `name`, wherever they are hosted.
    pub fn entity_refs<M: RemoteMessage>(&self, name: &str) -> Result<Entities<M>, SpawnError> {
        self.region_proxy::<M>(name, SHARDS).map(Entities::new)
    }

    /// Returns the singleton called `name`, wherever it is hosted.
    pub fn singleton_ref<M: RemoteMessage>(&self, name: &str) -> Result<ActorRef<M>, SpawnError> {
        Ok(Entities::new(self.region_proxy::<M>(name, 1)?).get(SINGLETON_ID))
    }

    fn region_proxy<M: EntityMessage>(
        &self,
        name: &str,
        shards: u16,
    ) -> Result<Arc<RegionProxy>, SpawnError> {
        let path = self.root.path_of(name)?;
        self.regions
            .get_or_create(name, M::SENT_NAME, shards)
            .map_err(|why| spawn_config_error(&path, why))
    }

    /// Starts the shard region and offers to host its shards, unless this node lacks a role.
    pub(super) fn host<A: Actor<Message: EntityMessage>>(
        &self,
        name: &str,
        shards: u16,
        entity_props: EntityProps<A>,
        hooks: Arc<dyn ShardHooks<A::Message>>,
        agreement: Option<Arc<StoreAgreement>>,
    ) -> Result<(), SpawnError> {
        let proxy = self.region_proxy::<A::Message>(name, shards)?;
        let EntityProps { props, roles, idle_timeout } = entity_props;
        if !roles.iter().all(|role| self.settings.roles.contains(role)) {
            return Ok(());
        }
        let idle_timeout = idle_timeout
            .or(self.settings.entities.idle_timeout)
            .filter(|timeout| *timeout != Duration::MAX && shards > 1);
        let spec = match &agreement {
            Some(agreement) => proxy.spec.as_durable(agreement.store_id()),
            None => proxy.spec.clone(),
        };
        let props = with_kind(props, name);
        EntitySpawner::check(&self.root, name, &props)?;
        let context = proxy.context.clone();
        let hosting = Arc::new(Hosting { spec, idle_timeout, hooks, agreement });
        let new_region = {
            let hosting = hosting.clone();
            move || ShardRegion::new(context.clone(), hosting.clone(), props.clone())
        };
        let region_props = Props::new(new_region).with_supervision(Supervision::stop());
        let region = self.root.spawn_internal(name, region_props)?;
        self.receptionist.expose(&proxy.context.cluster, &region.map(RegionEvent::OpenIngress));
        match &hosting.agreement {
            Some(agreement) => agreement.add_type(hosting.spec.clone()),
            None => self.quorum.ownership_state.set_offered(&hosting.spec, true),
        }
        Ok(())
    }

    /// Returns the address of the voter that answers this node as the leader.
    pub fn leader(&self) -> Option<String> {
        self.quorum.ownership_state.leader().map(String::from)
    }

    /// Returns whether a leader answers, and this node, if it is a voter, votes and has caught up.
    pub fn has_joined_quorum(&self) -> bool {
        self.quorum.ownership_state.has_joined()
    }

    /// Reports which nodes own the shards of each entity type.
    pub fn ownership(&self) -> OwnershipReport {
        let voters = self.settings.quorum.voters.iter().map(ToString::to_string);
        OwnershipReport::of(&self.quorum.ownership_state, voters.collect())
    }

    /// Gives the messages that were sent so far some time to reach their entities. This comes
    /// before leaving, because afterwards there may be no other node to host the entities.
    pub(crate) async fn catch_up(&self) {
        let checks: Vec<_> =
            self.regions.shard_proxies().iter().map(ShardProxy::catch_up_check).collect();
        let waiting = async {
            while !checks.iter().all(|has_caught_up| has_caught_up()) {
                sleep(LEAVING_CHECK_PERIOD).await;
            }
        };
        let _ = timeout(self.settings.quorum.lease / 2, waiting).await;
    }

    /// Hands off every shard.
    pub(crate) async fn hand_off_all(&self) {
        let ownership_state = &self.quorum.ownership_state;
        ownership_state.withdraw_offers();
        ownership_state.wait_until_no_claims().await;
        // Without a quorum nobody can take the shards back, and the lease expires by itself.
        let _ = timeout(self.settings.quorum.lease / 2, ownership_state.wait_until_nothing_owned())
            .await;
    }

    /// Sends the buffered messages, and waits for the replies to this node's asks.
    pub(crate) async fn flush(&self) {
        self.regions.context.is_closing.update(|is_closing| *is_closing = true);
        while !self.regions.shard_proxies().iter().all(|proxy| proxy.is_closed()) {
            sleep(LEAVING_CHECK_PERIOD).await;
        }
    }

    /// Unlocks the voter's store.
    pub(crate) fn close(&self) {
        self.quorum.close();
    }
}
