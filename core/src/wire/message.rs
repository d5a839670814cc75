//! What a message needs to leave its node.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A message that can be sent to another node. The `airside` crate can derive this trait.
///
/// ```
/// # use airside_core::{RemoteMessage, ReplyTo};
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Resize { image: String, reply: ReplyTo<u64> }
///
/// impl RemoteMessage for Resize {
///     const NAME: &'static str = "images.resize";
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to another node",
    note = "derive `RemoteMessage`, `Serialize` and `Deserialize` for it, or write `#[messages(remote)]`"
)]
pub trait RemoteMessage: Serialize + DeserializeOwned + Send + 'static {
    /// Identifies the type among nodes. Keep it when the Rust type is renamed or moved. Names that
    /// begin with `airside.` are reserved, as are `unit`, `bytes` and the primitives' names.
    const NAME: &'static str;

    /// How the message and its replies are encoded.
    const CODEC: Codec = Codec::Bincode;
}

/// An encoding of messages. The receiver uses the codec that the sender chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// A fast, positional encoding. Each message carries a hash of the value's structure, so a
    /// mismatch between two versions of a type gives an error. Only swapping two unnamed fields of the
    /// same underlying type goes unnoticed.
    Bincode,
    /// An encoding that includes field names. Fields can be added in a rolling upgrade, and serde's
    /// `untagged`, `tag` and `flatten` work. `Some(None)` and `Some(())` arrive as `None`.
    Cbor,
}

macro_rules! impl_remote_message {
    ($($type:ty)*) => {$(
        impl RemoteMessage for $type {
            const NAME: &'static str = stringify!($type);
        }
    )*};
}

impl_remote_message!(bool char u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64 String);

impl RemoteMessage for () {
    const NAME: &'static str = "unit";
}

impl RemoteMessage for Vec<u8> {
    const NAME: &'static str = "bytes";
}
