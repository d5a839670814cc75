//! Nodes that have different versions of a message type, and malformed messages.

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use airside::testkit::Simulation;
use airside::{Actor, ActorRef, Codec, Context, ErrorKind, Failure, Props, RemoteMessage, ReplyTo};
use serde::de::{DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::harness::*;
use crate::logs::take_warnings;
use crate::scripted_actor::Command;

/// Asks for the `Debug` text of a value. `CBOR` selects the codec that the sender uses.
#[derive(Serialize, Deserialize)]
struct Show<T, const CBOR: bool>(T, ReplyTo<String>);

/// A value that a [`Show`] can carry.
trait Value: Serialize + DeserializeOwned + Debug + Send + 'static {}
impl<T: Serialize + DeserializeOwned + Debug + Send + 'static> Value for T {}

impl<T: Value, const CBOR: bool> RemoteMessage for Show<T, CBOR> {
    const NAME: &'static str = "test.show";
    const CODEC: Codec = if CBOR { Codec::Cbor } else { Codec::Bincode };
}

/// An actor that decodes each value as a `T`, and replies with its `Debug` text.
struct Formatter<T>(PhantomData<fn(T)>);

impl<T: Value> Actor for Formatter<T> {
    type Message = Show<T, false>;

    async fn handle(
        &mut self,
        Show(value, reply): Self::Message,
        _: &mut Context<Self>,
    ) -> Result<(), Failure> {
        reply.send(format!("{value:?}"));
        Ok(())
    }
}

/// Sends `sent` to a remote actor that decodes it as a `Read`. Returns the `Debug` text of the
/// decoded value, or the error. Also checks that a rejected message does not break the link.
fn read_as<Read: Value, const CBOR: bool>(sent: impl Value) -> Result<String, String> {
    let mut sent = Some(sent);
    let mut outcome = None;
    Simulation::run([0], async |sim| {
        let (nodes, other_actor) = two_nodes(&sim).await;
        let props = Props::new(|| Formatter::<Read>(PhantomData));
        nodes[1].expose(&nodes[1].system().spawn("shower", props).unwrap());
        let formatter: ActorRef<Show<_, CBOR>> =
            nodes[0].lookup(&addr(1), "/shower", LONG).await.unwrap();
        let held = tokio::time::timeout(secs(10), other_actor.ask(Command::HoldReply, LONG));
        let asking = formatter.ask(|reply| Show(sent.take().unwrap(), reply), LONG);
        let (held, answer) = tokio::join!(biased; held, asking);
        assert!(held.is_err(), "the link was broken");
        outcome = Some(answer.map_err(|error| {
            assert!(matches!(error.kind(), ErrorKind::Decode | ErrorKind::Encode));
            assert!(!error.maybe_delivered());
            error.to_string()
        }));
    });
    outcome.unwrap()
}

macro_rules! versions {
    ($($item:item)*) => { $(#[derive(Debug, Serialize, Deserialize)] $item)* };
}

versions! {
    enum Old { Put(u32), Delete(u32) }
    enum Renamed { Put(u32), Delete(u32) }
    enum Appended { Put(u32), Delete(u32), Get(u32) }
    enum Inserted { Get(u32), Put(u32), Delete(u32) }
    enum Reordered { Delete(u32), Put(u32) }
    struct Transfer { from: u32, to: u32 }
    struct Swapped { to: u32, from: u32 }
    struct Signed { from: i32, to: u32 }
    struct Extended { from: u32, to: u32, #[serde(default)] fee: u32 }
    #[serde(untagged)] enum Untagged { Number(u32), Text(String) }
    #[serde(tag = "type")] enum Tagged { Host { ip: std::net::IpAddr } }
    struct RenamedOnWrite { #[serde(rename(serialize = "from"))] source: u32, to: u32 }
    enum Nested { End, More(Box<Nested>) }
}

const TRANSFER: Transfer = Transfer { from: 1, to: 2 };

#[test]
fn with_bincode_a_change_is_harmless_or_an_error_but_never_a_wrong_value() {
    assert_eq!(read_as::<Renamed, false>(Old::Put(1)).unwrap(), "Put(1)");
    assert_eq!(read_as::<Appended, false>(Old::Delete(1)).unwrap(), "Delete(1)");
    read_as::<Old, false>(Appended::Get(1)).unwrap_err();
    read_as::<Inserted, false>(Old::Put(1)).unwrap_err();
    read_as::<Old, false>(Inserted::Put(1)).unwrap_err();
    read_as::<Vec<Reordered>, false>(vec![Old::Put(1), Old::Delete(2)]).unwrap_err();
    read_as::<Swapped, false>(TRANSFER).unwrap_err();
    read_as::<Signed, false>(TRANSFER).unwrap_err();
    read_as::<Extended, false>(TRANSFER).unwrap_err();
    read_as::<Vec<Transfer>, false>(vec![Extended { from: 1, to: 2, fee: 3 }]).unwrap_err();
    assert!(read_as::<Untagged, false>(Untagged::Number(1)).unwrap_err().contains("Cbor"));
}

#[test]
fn with_cbor_fields_and_variants_are_matched_by_name() {
    assert_eq!(read_as::<Inserted, true>(Old::Put(1)).unwrap(), "Put(1)");
    assert_eq!(read_as::<Swapped, true>(TRANSFER).unwrap(), "Swapped { to: 2, from: 1 }");
    assert_eq!(read_as::<Extended, true>(TRANSFER).unwrap(), "Extended { from: 1, to: 2, fee: 0 }");
    assert_eq!(
        read_as::<Transfer, true>(Extended { from: 1, to: 2, fee: 3 }).unwrap(),
        format!("{TRANSFER:?}")
    );
    assert_eq!(read_as::<Untagged, true>(Untagged::Text("a".into())).unwrap(), "Text(\"a\")");
    read_as::<Old, true>(Appended::Get(1)).unwrap_err();
}

#[test]
fn with_cbor_a_float_that_does_not_fit_is_refused() {
    assert_eq!(read_as::<f32, true>(0.5_f64).unwrap(), "0.5");
    assert_eq!(read_as::<f32, true>(f64::INFINITY).unwrap(), "inf");
    assert!(read_as::<f32, true>(1e300).unwrap_err().contains("too large"));
}

/// Is read with `deserialize_str`, as many types are that parse a text.
#[derive(Debug, Serialize)]
struct Parsed(String);

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl Visitor<'_> for Text {
            type Value = Parsed;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a text")
            }
            fn visit_str<E>(self, text: &str) -> Result<Parsed, E> {
                Ok(Parsed(text.to_owned()))
            }
        }
        deserializer.deserialize_str(Text)
    }
}

#[test]
fn with_cbor_a_message_of_the_same_version_is_read_or_its_sender_refuses_it() {
    assert!(read_as::<Parsed, true>(Parsed("a".repeat(100_000))).unwrap().len() > 100_000);
    let error = read_as::<Tagged, true>(Tagged::Host { ip: [10, 0, 0, 1].into() }).unwrap_err();
    assert!(error.contains("no node could read it"), "{error}");
    assert!(read_as::<Transfer, true>(RenamedOnWrite { source: 1, to: 2 }).is_ok());
}

#[test]
fn a_tell_that_cannot_be_decoded_is_a_warning_that_names_the_cause() {
    #[derive(Serialize, Deserialize, RemoteMessage)]
    struct Json(serde_json::Value);

    take_warnings();
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        nodes[1]
            .expose(&nodes[1].system().spawn("a", Props::from_fn((), |_, _: Json| {})).unwrap());
        let actor = nodes[0].lookup(&addr(1), "/a", LONG).await.unwrap();
        actor.tell(Json(1.into())).unwrap();
        within(secs(1), "it is a dead letter", || nodes[1].system().dead_letter_count() == 1).await;
    });
    assert!(take_warnings().iter().any(|line| line.contains("serde_json::Value")));
}

#[test]
fn messages_that_would_exhaust_the_stack_memory_or_cpu_are_rejected() {
    // The receiver reads the buffer's length as the `u32`, and each byte 1 as one more `More`.
    let deep = serde_bytes::ByteBuf::from(vec![1; 100_000]);
    assert!(read_as::<(u32, Nested), false>(deep).unwrap_err().contains("nest"));
    // The receiver reads each of these numbers as the length of a collection.
    read_as::<Vec<()>, false>(u64::MAX >> 1).unwrap_err();
    read_as::<String, false>(1u64 << 44).unwrap_err();
    read_as::<serde_bytes::ByteBuf, false>(1u64 << 44).unwrap_err();
    read_as::<Vec<Vec<u64>>, false>((1u64 << 44, 1u64 << 44)).unwrap_err();
}

#[test]
fn values_of_ordinary_depth_and_size_pass() {
    let nested = || (0..50).fold(Nested::End, |inner, _| Nested::More(Box::new(inner)));
    assert_eq!(read_as::<Nested, false>(nested()).unwrap(), format!("{:?}", nested()));
    assert_eq!(read_as::<Nested, true>(nested()).unwrap(), format!("{:?}", nested()));
    assert_eq!(read_as::<Vec<u64>, false>(vec![1u64; 200_000]).unwrap().len(), 600_000);
}
