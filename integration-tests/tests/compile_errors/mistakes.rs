//! Mistakes in the use of the macros. This program must not compile.
#![allow(dead_code, unused_variables)]
#![cfg_attr(rustfmt, rustfmt::skip)]

use airside::{Actor, ActorRef, Node, RemoteMessage, ReplyTo, messages};
use serde::{Deserialize, Serialize};

struct Shop;

#[messages(remot)] // error: the options are
impl Actor for Shop {
    type Message = u8; // error: defines `Message`

    fn new() -> u8 { 0 } // error: takes `&self` or `&mut self`

    fn greet(&self, name: &str) {} // error: a message owns its fields

    fn stop(&self) {} // error: `ActorRef` has its own method `stop`

    fn store<T>(&self, value: T) {} // error: cannot be generic

    fn move_to(&self, (x, y): (u8, u8)) {} // error: needs a name

    #[tell]
    fn count(&self) -> u8 { 0 } // error: returns nothing

    #[tell]
    #[http] // error: needs a reply
    fn ring(&self) {}

    fn read(&self) -> std::io::Result<u8> { Ok(0) } // error: write this type in full

    fn copy(&self) -> Option<Self> { None } // error: cannot have `Self`

    fn answer(&self, reply: u8) {} // error: holds the message's `ReplyTo`

    fn total(&self, cents: u8) -> u8 {
        "many" // error: mismatched types
    }
}

struct Plain;

#[messages]
impl Plain {} // error: goes on `impl Actor

#[derive(Serialize, Deserialize, RemoteMessage)]
#[message(codec = Json)] // error: `Bincode` or `Cbor`
struct Ping(ReplyTo<()>);

#[derive(Serialize, Deserialize, RemoteMessage)]
#[message(name = "airside.ping")] // error: begin with `airside.`
struct Reserved;

struct Card;
struct Till;

// serde reports a field that it cannot decode twice: at the field, and where it is derived.
#[messages(remote)] // error: Card
impl Actor for Till {
    fn pay(&self, card: Card) {} // error: Card
}

fn call(node: &Node, shop: &ActorRef<ShopMessage>) {
    let _ = shop.total("3"); // error: mismatched types
    node.expose(shop); // error: `#[messages(remote)]`
}

fn main() {}
