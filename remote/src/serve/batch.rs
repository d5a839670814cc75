//! Messages that arrived together for one actor, on their way to its mailbox.

use std::collections::VecDeque;
use std::sync::Arc;

use airside_core::internal::{
    Asker, DeadLetters, Directory, Endpoint, Fault, Inflow, Parcel, Trail,
};
use airside_core::{Codec, ErrorKind};

use super::session::Credit;

/// A local actor or router that takes messages from other nodes.
pub(super) struct Target {
    pub(super) endpoint: Arc<dyn Endpoint>,
    pub(super) inflow: Arc<Inflow>,
    pub(super) dead_letters: Arc<DeadLetters>,
}

impl Target {
    pub(super) fn record_dead_letter(&self, fault: &Fault) {
        let path = self.endpoint.control().path();
        self.dead_letters.record(path, self.endpoint.message_name(), fault);
    }
}

/// A message but for its body, of which it has the length.
pub(super) struct Arrival {
    pub(super) codec: Codec,
    pub(super) shape: u32,
    pub(super) len: usize,
    /// `None` for a plain tell.
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Default)]
pub(super) struct Extras {
    pub(super) askers: Vec<Arc<dyn Asker>>,
    pub(super) ask: usize,
    /// Empty unless it is traced.
    pub(super) trace: Vec<u8>,
}

impl Extras {
    pub(super) fn fail(self, fault: &Fault) {
        Parcel { codec: Codec::Bincode, shape: 0, body: (), askers: self.askers }
            .fail(self.ask, fault);
    }
}

/// Those that are left when it is dropped are dead letters.
pub(super) struct Batch {
    target: Arc<Target>,
    /// Copied out of the stream's buffer, which a slow actor would otherwise pin.
    bodies: Vec<u8>,
    arrivals: VecDeque<Arrival>,
    number: u64,
    trail: Arc<Trail>,
}

impl Batch {
    pub(super) fn new(
        target: Arc<Target>,
        bodies: Vec<u8>,
        arrivals: Vec<Arrival>,
        credit: Credit,
    ) -> Self {
        let (number, trail) = (target.inflow.arrived(arrivals.len()), Trail::from_node(credit));
        Self { target, bodies, arrivals: arrivals.into(), number, trail }
    }

    /// Decodes the messages and sends them, in order. This runs user code.
    pub(super) async fn deliver(mut self, directory: &Arc<dyn Directory>) {
        let (target, mut bodies) = (&*self.target, &self.bodies[..]);
        while let Some(Arrival { codec, shape, len, extras }) = self.arrivals.pop_front() {
            let body;
            (body, bodies) = bodies.split_at(len);
            target.inflow.opened();
            let (askers, ask, trail) = match extras {
                Some(extras) => {
                    (extras.askers, extras.ask, self.trail.clone().with_trace(&extras.trace))
                }
                None => (Vec::new(), 0, self.trail.clone()),
            };
            let parcel = Parcel { codec, shape, body, askers };
            let sent = match target.endpoint.deliver(parcel, ask, trail, directory) {
                Ok(Some(waiting)) => waiting.await,
                done => done.map(drop),
            };
            if let Err(fault) = sent {
                target.record_dead_letter(&fault);
            }
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let fault = Fault::before_delivery(ErrorKind::Stopped);
        for arrival in self.arrivals.drain(..) {
            self.target.inflow.opened();
            self.target.record_dead_letter(&fault);
            arrival.extras.into_iter().for_each(|extras| extras.fail(&fault));
        }
        self.target.inflow.landed(self.number);
    }
}
