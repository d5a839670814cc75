//! Turning dispatcher settings into places where actors run.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Handle;

use super::inline::{self, CallingThread};
use super::runtime::OwnedRuntime;
use super::settings::{ExecutorSettings, Sort};
use super::thread_pool::{PoolSettings, ThreadPool};
use super::{ActorInfo, Dispatcher, DispatcherSettings, Executor, Runner, Warrant};
use crate::error::Failure;
use crate::observe::{Meter, Meters};
use crate::sync::Lock;

/// The turn of an actor whose throughput has no limit. It ends all the same, because the thread is
/// also needed by the actor's pipes, by the default executor, or by a test.
const LONG_TURN: u32 = 1_024;

/// Where an actor runs, and for how long at a time.
#[derive(Clone)]
pub(crate) struct Station {
    pub(crate) dispatcher: Arc<str>,
    pub(crate) runner: Runner,
    pub(crate) throughput: u32,
    pub(crate) deadline: Option<Duration>,
    /// Sends run the actor on the sender's thread.
    pub(crate) inline: bool,
    /// Blocking here starves others, so the watchdog looks on.
    pub(crate) watched: bool,
    /// Its actors are tasks of a runtime whose workers take work from each other.
    pub(crate) steals_work: bool,
    /// The actor's own thread, to be released when it ends.
    pub(crate) pinned: Option<Arc<dyn Executor>>,
    pub(crate) meter: Option<Arc<Meter>>,
    pub(crate) warrant: Option<Arc<Warrant>>,
}

impl Station {
    /// Whether its actors have lost the right to run.
    #[inline]
    pub(crate) fn is_barred(&self) -> bool {
        self.warrant.as_ref().is_some_and(|warrant| !warrant.holds())
    }

    /// This one, under `warrant` if there is one.
    pub(crate) fn under(self: Arc<Self>, warrant: Option<&Arc<Warrant>>) -> Arc<Self> {
        match warrant {
            Some(it) => Arc::new(Self { warrant: Some(it.clone()), ..Arc::unwrap_or_clone(self) }),
            None => self,
        }
    }

    /// Lets others have the thread.
    pub(crate) async fn end_turn(&self) {
        if !matches!(self.runner, Runner::Turns(..)) {
            // Waking oneself instead would keep tokio from looking at its timers and sockets.
            return tokio::task::yield_now().await;
        }
        // A turn may run inside any runtime's call, and that would forget a `yield_now` on return.
        let mut has_ended = false;
        poll_fn(move |cx| {
            if std::mem::replace(&mut has_ended, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            self.inline.then(inline::invite_next);
            Poll::Pending
        })
        .await;
    }
}

/// A started dispatcher.
pub(crate) struct Dispatch {
    station: Arc<Station>,
    /// Copies of it, one for each kind of actor that is metered.
    metered: Lock<Vec<Arc<Station>>>,
    placing: Placing,
    /// Set if its actors share a mailbox: whether any idle one may be woken.
    pub(crate) teamwork: Option<bool>,
}

enum Placing {
    Together,
    Pinned(PoolSettings, Handle),
    Custom { dispatcher: Arc<dyn Dispatcher>, configured: Arc<dyn Executor>, io: Handle },
}

impl Dispatch {
    fn station_of(&self, meters: &Meters, kind: &str) -> Arc<Station> {
        let Some(meter) = meters.meter(&self.station.dispatcher, kind) else {
            return self.station.clone();
        };
        let mut metered = self.metered.lock();
        let has_it = |station: &&Arc<Station>| {
            station.meter.as_ref().is_some_and(|it| Arc::ptr_eq(it, &meter))
        };
        metered.iter().find(has_it).cloned().unwrap_or_else(|| {
            let station = Arc::new(Station { meter: Some(meter), ..(*self.station).clone() });
            metered.push(station.clone());
            station
        })
    }

    pub(crate) fn attach(
        &self,
        path: &str,
        actor_type: &'static str,
        (meters, kind): (&Meters, Option<&str>),
    ) -> Arc<Station> {
        let station = self.station_of(meters, kind.unwrap_or(actor_type));
        let (executor, io, is_pinned): (Arc<dyn Executor>, _, _) = match &self.placing {
            Placing::Together => return station,
            Placing::Pinned(pool, io) => (
                Arc::new(ThreadPool::new(thread_name(&self.station.dispatcher), pool.clone())),
                io,
                true,
            ),
            Placing::Custom { dispatcher, configured, io } => {
                let actor = ActorInfo { path, actor_type, executor: configured };
                (dispatcher.attach(&actor), io, false)
            }
        };
        let pinned = is_pinned.then(|| executor.clone());
        let runner = Runner::Turns(executor, io.clone());
        Arc::new(Station {
            runner,
            pinned,
            watched: false,
            steals_work: false,
            ..(*station).clone()
        })
    }
}

/// Linux shows 15 bytes of a thread's name, so the telling end of the path is used.
fn thread_name(dispatcher: &str) -> &str {
    let name = dispatcher.rsplit('.').next().unwrap_or(dispatcher);
    name.split('\0').next().unwrap_or(name)
}

/// Starts a system's dispatchers, and owns their threads.
pub(crate) struct Dispatchers {
    /// Everything runs on the default executor, as in a test.
    folded: bool,
    owned: Lock<Owned>,
}

#[derive(Default)]
struct Owned {
    default: Option<Runner>,
    /// Drives the timers and sockets of actors that run outside tokio. It is apart from the
    /// default executor, so that they work while that is blocked.
    io: Option<Handle>,
    runtimes: Vec<OwnedRuntime>,
    executors: Vec<Arc<dyn Executor>>,
}

impl Owned {
    fn start_runtime(&mut self, name: &str, threads: usize) -> Result<Handle, Failure> {
        let (runtime, handle) = OwnedRuntime::start(thread_name(name), threads, || {})?;
        self.runtimes.push(runtime);
        Ok(handle)
    }

    fn default_runner(&mut self, threads: usize) -> Result<Runner, Failure> {
        if let Some(runner) = &self.default {
            return Ok(runner.clone());
        }
        let runner = Runner::Tokio(self.start_runtime("default-dispatcher", threads)?);
        Ok(self.default.insert(runner).clone())
    }

    fn io(&mut self) -> Result<Handle, Failure> {
        if let Some(io) = &self.io {
            return Ok(io.clone());
        }
        let (runtime, io) = OwnedRuntime::start("airside-io", 1, inline::reserve_for_io)?;
        self.runtimes.push(runtime);
        Ok(self.io.insert(io).clone())
    }

    fn runner(&mut self, name: &str, settings: &ExecutorSettings) -> Result<Runner, Failure> {
        let executor: Arc<dyn Executor> = match settings {
            ExecutorSettings::Default(threads) => return self.default_runner(*threads),
            ExecutorSettings::ForkJoin(threads) => {
                return self.start_runtime(name, *threads).map(Runner::Tokio);
            }
            ExecutorSettings::ThreadPool(pool) => {
                Arc::new(ThreadPool::new(thread_name(name), pool.clone()))
            }
            ExecutorSettings::Custom(custom) => custom.create()?,
        };
        self.executors.push(executor.clone());
        Ok(Runner::Turns(executor, self.io()?))
    }
}

impl Dispatchers {
    /// Dispatchers whose default executor is the current tokio runtime, if there is one.
    pub(crate) fn threaded() -> Self {
        let default = Handle::try_current().ok().map(Runner::Tokio);
        Self { folded: false, owned: Lock::new(Owned { default, ..Owned::default() }) }
    }

    /// Dispatchers that all run on `runner`, whatever their settings.
    pub(crate) fn folded(runner: Runner) -> Self {
        Self { folded: true, owned: Lock::new(Owned { default: Some(runner), ..Owned::default() }) }
    }

    pub(crate) fn is_folded(&self) -> bool {
        self.folded
    }

    /// A station on the default executor.
    pub(crate) fn internal(&self, default: &DispatcherSettings) -> Result<Station, Failure> {
        Ok(Station {
            dispatcher: "airside.internal".into(),
            runner: self.default_runner(default)?,
            throughput: 64,
            deadline: None,
            inline: false,
            watched: false,
            steals_work: false,
            pinned: None,
            meter: None,
            warrant: None,
        })
    }

    /// The default executor. `settings` size the one that is made if there is none.
    fn default_runner(&self, settings: &DispatcherSettings) -> Result<Runner, Failure> {
        let threads = match settings.executor {
            ExecutorSettings::Default(threads) => threads,
            _ => std::thread::available_parallelism().map_or(1, usize::from),
        };
        self.owned.lock().default_runner(threads)
    }

    pub(crate) fn start(
        &self,
        name: &str,
        settings: &DispatcherSettings,
    ) -> Result<Dispatch, Failure> {
        let (runner, placing) = self.place(name, settings)?;
        let inline = matches!(settings.sort, Sort::CallingThread);
        let is_unlimited = inline || matches!(settings.sort, Sort::Pinned);
        let station = Station {
            dispatcher: name.into(),
            throughput: if is_unlimited { LONG_TURN } else { settings.throughput },
            deadline: settings.deadline.filter(|_| !inline),
            inline,
            watched: !self.folded && matches!(runner, Runner::Tokio(_)),
            steals_work: runner.steals_work(),
            pinned: None,
            meter: None,
            warrant: None,
            runner,
        };
        let teamwork = match settings.sort {
            Sort::Balancing { teamwork } => Some(teamwork),
            _ => None,
        };
        Ok(Dispatch { station: Arc::new(station), metered: Lock::default(), placing, teamwork })
    }

    fn place(
        &self,
        name: &str,
        settings: &DispatcherSettings,
    ) -> Result<(Runner, Placing), Failure> {
        let default = self.default_runner(settings)?;
        let mut owned = self.owned.lock();
        Ok(match (&settings.sort, &settings.executor) {
            (Sort::CallingThread, _) => (calling_thread(default)?, Placing::Together),
            _ if self.folded => (default, Placing::Together),
            (Sort::Pinned, ExecutorSettings::ThreadPool(pool)) => {
                (default, Placing::Pinned(pool.clone(), owned.io()?))
            }
            (Sort::Custom(custom), executor) => {
                let configured = match owned.runner(name, executor)? {
                    Runner::Turns(executor, _) => executor,
                    runner => Arc::new(runner),
                };
                let (dispatcher, io) = (custom.create()?, owned.io()?);
                (default, Placing::Custom { dispatcher, configured, io })
            }
            (_, executor) => (owned.runner(name, executor)?, Placing::Together),
        })
    }

    /// Ends every thread as soon as it is free.
    pub(crate) fn shutdown(&self) {
        let mut owned = self.owned.lock();
        let (executors, runtimes) =
            (std::mem::take(&mut owned.executors), std::mem::take(&mut owned.runtimes));
        drop((owned, runtimes));
        executors.iter().for_each(|executor| executor.shutdown());
    }
}

fn calling_thread(default: Runner) -> Result<Runner, Failure> {
    let runtime = match &default {
        Runner::Tokio(runtime) | Runner::Turns(_, runtime) => runtime.clone(),
        Runner::Hosted(_) => Handle::try_current()?,
    };
    Ok(Runner::Turns(Arc::new(CallingThread { fallback: default }), runtime))
}
