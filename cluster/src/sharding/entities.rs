//! A node's entities and singletons, from registering them to leaving.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::{
    Nursery, Parent, dead_letters, default_runner, root, unfit_spawn, with_kind,
};
use airside_core::{Actor, ActorRef, ActorSystem, Props, RemoteMessage, SpawnError, Supervision};
use tokio::time::{sleep, timeout};

use super::entity_ref::Entities;
use super::host::{Event, Host};
use super::preamble::{SHARDS, SINGLETON_ID};
use super::props::EntityProps;
use super::region::{Region, Surroundings};
use super::regions::Regions;
use super::report::Ownership;
use super::route::Route;
use crate::disk::Disk;
use crate::error::JoinError;
use crate::lookup::Receptionist;
use crate::quorum::Quorum;
use crate::settings::Settings;
use crate::site::Site;

const LEAVING_REVIEW: Duration = Duration::from_millis(5);

/// A node's part in the ownership of entities.
pub struct Sharding {
    quorum: Quorum,
    regions: Arc<Regions>,
    root: Parent,
    receptionist: Receptionist,
    settings: Settings,
}

impl Sharding {
    /// `None` if there are no voters. It must be called on the network thread, where `staff` runs.
    pub(crate) fn start(
        (site, staff, receptionist): (&Site, &Parent, &Receptionist),
        system: &ActorSystem,
        settings: &Settings,
        disk: Option<Box<dyn Disk>>,
    ) -> Result<Option<Self>, JoinError> {
        if settings.quorum.voters.is_empty() {
            return Ok(None);
        }
        let quorum = Quorum::start((site, staff, receptionist), &settings.quorum, disk)?;
        let regions = Arc::new(Regions::new(Surroundings {
            site: site.clone(),
            tenancy: quorum.tenancy.clone(),
            settings: settings.entities.clone(),
            runner: default_runner(system),
            dead_letters: dead_letters(system),
            max_message: settings.remote.max_message,
            is_closing: Default::default(),
        }));
        site.network.resolve_unplaced_with(Arc::downgrade(&regions) as _);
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

    fn region<M: RemoteMessage>(&self, name: &str, shards: u16) -> Result<Arc<Region>, SpawnError> {
        let path = self.root.path_of(name)?;
        self.regions.open(name, M::NAME, shards).map_err(|why| unfit_spawn(&path, why))
    }

    fn host<A: Actor<Message: RemoteMessage>>(
        &self,
        region: &Region,
        EntityProps { props, roles, .. }: EntityProps<A>,
        idle_timeout: Option<Duration>,
    ) -> Result<(), SpawnError> {
        if !roles.iter().all(|role| self.settings.roles.contains(role)) {
            return Ok(());
        }
        let (surroundings, offer) = (region.surroundings.clone(), region.shape.clone());
        let props = with_kind(props, &offer.name);
        Nursery::check(&self.root, &offer.name, &props)?;
        let host =
            move || Host::new(surroundings.clone(), offer.clone(), props.clone(), idle_timeout);
        let host = Props::new(host).with_supervision(Supervision::stop());
        let host = self.root.spawn_internal(&region.shape.name, host)?;
        self.receptionist.expose(&region.surroundings.site, &host.map(Event::Locate));
        self.quorum.tenancy.change_offers(|offers| offers.extend([region.shape.clone()]));
        Ok(())
    }

    /// The voter that answers this node as the leader.
    pub fn leader(&self) -> Option<String> {
        self.quorum.tenancy.leader().map(String::from)
    }

    /// Who owns what.
    pub fn ownership(&self) -> Ownership {
        let voters = self.settings.quorum.voters.iter().map(ToString::to_string);
        Ownership::of(&self.quorum.tenancy, voters.collect())
    }

    /// Gives the messages that were sent so far some time to reach their entities. Once this node is
    /// leaving, there may be no other to take them.
    pub(crate) async fn catch_up(&self) {
        let tests = Vec::from_iter(self.regions.routes().iter().map(Route::has_caught_up));
        let waiting = async {
            while !tests.iter().all(|has_caught_up| has_caught_up()) {
                sleep(LEAVING_REVIEW).await;
            }
        };
        let _ = timeout(self.settings.quorum.lease / 2, waiting).await;
    }

    /// Hands off every shard.
    pub(crate) async fn vacate(&self) {
        let tenancy = &self.quorum.tenancy;
        tenancy.change_offers(|offers| offers.clear());
        tenancy.unclaimed().await;
        // Without a quorum there is nobody to give them to, and the lease ends by itself.
        let _ = timeout(self.settings.quorum.lease / 2, tenancy.vacated()).await;
    }

    /// Sends what is buffered, and waits for the answers to this node's asks.
    pub(crate) async fn flush(&self) {
        self.regions.surroundings.is_closing.update(|is_closing| *is_closing = true);
        while !self.regions.routes().iter().all(|route| route.is_closed()) {
            sleep(LEAVING_REVIEW).await;
        }
    }

    /// Unlocks the store.
    pub(crate) fn close(&self) {
        self.quorum.close();
    }
}
