//! A node's entities and singletons, from registering them to leaving.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::{Spawner, root, spawn_config_error};
use airside_core::internal::delivery::dead_letters;
use airside_core::internal::metrics::with_kind;
use airside_core::internal::runtime::default_spawner;
use airside_core::{Actor, ActorRef, ActorSystem, Props, RemoteMessage, SpawnError, Supervision};
use tokio::time::{sleep, timeout};

use super::entity_header::{SHARDS, SINGLETON_ID};
use super::entity_ref::Entities;
use super::entity_spawner::EntitySpawner;
use super::props::EntityProps;
use super::region::{RegionEvent, ShardRegion};
use super::region_proxies::RegionProxies;
use super::region_proxy::{RegionProxy, ShardingContext};
use super::report::OwnershipReport;
use super::shard_proxy::ShardProxy;
use crate::context::ClusterContext;
use crate::error::JoinError;
use crate::kv_store::KvStore;
use crate::lookup::Receptionist;
use crate::quorum::Quorum;
use crate::settings::ClusterSettings;

const LEAVING_REVIEW: Duration = Duration::from_millis(5);

/// A node's part in the ownership of entities.
pub struct Sharding {
    quorum: Quorum,
    regions: Arc<RegionProxies>,
    root: Spawner,
    receptionist: Receptionist,
    settings: ClusterSettings,
}

impl Sharding {
    /// `None` if there are no voters. It must be called on the network thread, where `staff` runs.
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
        let quorum = Quorum::start(cluster, system_actors, receptionist, &settings.quorum, disk)?;
        let regions = Arc::new(RegionProxies::new(ShardingContext {
            cluster: cluster.clone(),
            ownership_state: quorum.ownership_state.clone(),
            settings: settings.entities.clone(),
            task_spawner: default_spawner(system),
            dead_letters: dead_letters(system),
            max_message: settings.remote.max_message,
            is_closing: Default::default(),
        }));
        cluster.network.set_entity_ref_resolver(Arc::downgrade(&regions) as _);
        let (root, receptionist) = (root(system).clone(), receptionist.clone());
        Ok(Some(Self { quorum, regions, root, receptionist, settings: settings.clone() }))
    }

    /// The entities called `name`, which this node also hosts if it is given `props`.
    pub fn entities<A: Actor<Message: RemoteMessage>>(
        &self,
        name: &str,
        props: EntityProps<A>,
    ) -> Result<Entities<A::Message>, SpawnError> {
        let region = self.region::<A::Message>(name, SHARDS)?;
        let idle_timeout = props.idle_timeout.or(self.settings.entities.idle_timeout);
        self.host(&region, props, idle_timeout.filter(|it| *it != Duration::MAX))?;
        Ok(Entities::new(region))
    }

    /// The singleton called `name`, which this node offers to host.
    pub fn singleton<A: Actor<Message: RemoteMessage>>(
        &self,
        name: &str,
        props: EntityProps<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        let region = self.region::<A::Message>(name, 1)?;
        self.host(&region, props, None)?;
        self.singleton_ref(name)
    }

    /// The entities called `name`, wherever they are hosted.
    pub fn entity_refs<M: RemoteMessage>(&self, name: &str) -> Result<Entities<M>, SpawnError> {
        self.region::<M>(name, SHARDS).map(Entities::new)
    }

    /// The singleton called `name`, wherever it is hosted.
    pub fn singleton_ref<M: RemoteMessage>(&self, name: &str) -> Result<ActorRef<M>, SpawnError> {
        Ok(Entities::new(self.region::<M>(name, 1)?).get(SINGLETON_ID))
    }

    fn region<M: RemoteMessage>(
        &self,
        name: &str,
        shards: u16,
    ) -> Result<Arc<RegionProxy>, SpawnError> {
        let path = self.root.path_of(name)?;
        self.regions.open(name, M::NAME, shards).map_err(|why| spawn_config_error(&path, why))
    }

    fn host<A: Actor<Message: RemoteMessage>>(
        &self,
        region: &RegionProxy,
        EntityProps { props, roles, .. }: EntityProps<A>,
        idle_timeout: Option<Duration>,
    ) -> Result<(), SpawnError> {
        if !roles.iter().all(|role| self.settings.roles.contains(role)) {
            return Ok(());
        }
        let (context, offer) = (region.context.clone(), region.spec.clone());
        let props = with_kind(props, &offer.name);
        EntitySpawner::check(&self.root, &offer.name, &props)?;
        let host =
            move || ShardRegion::new(context.clone(), offer.clone(), props.clone(), idle_timeout);
        let host = Props::new(host).with_supervision(Supervision::stop());
        let host = self.root.spawn_internal(&region.spec.name, host)?;
        self.receptionist.expose(&region.context.cluster, &host.map(RegionEvent::Locate));
        self.quorum.ownership_state.change_offers(|offers| offers.extend([region.spec.clone()]));
        Ok(())
    }

    /// The voter that answers this node as the leader.
    pub fn leader(&self) -> Option<String> {
        self.quorum.ownership_state.leader().map(String::from)
    }

    /// Who owns what.
    pub fn ownership(&self) -> OwnershipReport {
        let voters = self.settings.quorum.voters.iter().map(ToString::to_string);
        OwnershipReport::of(&self.quorum.ownership_state, voters.collect())
    }

    /// Gives the messages that were sent so far some time to reach their entities. Once this node is
    /// leaving, there may be no other to take them.
    pub(crate) async fn catch_up(&self) {
        let tests =
            Vec::from_iter(self.regions.shard_proxies().iter().map(ShardProxy::has_caught_up));
        let waiting = async {
            while !tests.iter().all(|has_caught_up| has_caught_up()) {
                sleep(LEAVING_REVIEW).await;
            }
        };
        let _ = timeout(self.settings.quorum.lease / 2, waiting).await;
    }

    /// Hands off every shard.
    pub(crate) async fn hand_off_all(&self) {
        let ownership_state = &self.quorum.ownership_state;
        ownership_state.change_offers(|offers| offers.clear());
        ownership_state.wait_until_no_claims().await;
        // Without a quorum there is nobody to give them to, and the lease ends by itself.
        let _ = timeout(self.settings.quorum.lease / 2, ownership_state.wait_until_nothing_owned())
            .await;
    }

    /// Sends what is buffered, and waits for the answers to this node's asks.
    pub(crate) async fn flush(&self) {
        self.regions.context.is_closing.update(|is_closing| *is_closing = true);
        while !self.regions.shard_proxies().iter().all(|route| route.is_closed()) {
            sleep(LEAVING_REVIEW).await;
        }
    }

    /// Unlocks the store.
    pub(crate) fn close(&self) {
        self.quorum.close();
    }
}
