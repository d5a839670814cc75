//! The tutorial's service: each show holds seats for a customer, until they are paid or time is up.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use airside::{App, Durable, DurableContext, Failure, State, messages};
use serde::{Deserialize, Serialize};

const SEATS: u32 = 100;
const TIME_TO_PAY: Duration = Duration::from_secs(600);

#[derive(Default, Serialize, Deserialize)]
struct Seats {
    sold: u32,
    held: BTreeMap<String, u32>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Refusal {
    TooFewSeats { free: u32 },
    AlreadyHolding,
    NothingHeld,
}

struct Show;

#[messages(codec = Cbor)]
impl Durable for Show {
    const NAME: &'static str = "show";
    type State = Seats;
    type Event = ();

    /// Returns how many seats are still free.
    #[http]
    fn hold(
        &mut self,
        customer: String,
        count: u32,
        seats: &mut State<Seats>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<Result<u32, Refusal>, Failure> {
        let free = SEATS - seats.sold - seats.held.values().sum::<u32>();
        if seats.held.contains_key(&customer) {
            return Ok(Err(Refusal::AlreadyHolding));
        }
        if count > free {
            return Ok(Err(Refusal::TooFewSeats { free }));
        }
        ctx.remind(&customer, TIME_TO_PAY, ShowMessage::Release { customer: customer.clone() })?;
        seats.held.insert(customer, count);
        Ok(Ok(free - count))
    }

    /// Returns how many seats the customer has bought.
    #[http]
    fn pay(&mut self, customer: String, seats: &mut State<Seats>) -> Result<u32, Refusal> {
        let count = seats.held.remove(&customer).ok_or(Refusal::NothingHeld)?;
        seats.sold += count;
        Ok(count)
    }

    #[http]
    fn sold(&self, seats: &State<Seats>) -> u32 {
        seats.sold
    }

    #[tell]
    fn release(&mut self, customer: String, seats: &mut State<Seats>) {
        seats.held.remove(&customer);
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let app = App::new().on_start(async |node| {
        let shows = node.durable(|| Show)?;
        node.serve_entity_methods(&shows);
        Ok(())
    });
    app.run().await
}
