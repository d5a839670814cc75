//! The macros of Airside. **Not for users:** depend on `airside`, which documents and re-exports
//! them.

mod derive;
mod messages;
mod wire_options;

use proc_macro::TokenStream;
use quote::quote;

/// Implements `RemoteMessage` for a type that also derives serde's `Serialize` and `Deserialize`.
///
/// | In `#[message(...)]` | Meaning | Default |
/// |---|---|---|
/// | `name = "shop.order"` | `RemoteMessage::NAME` | The name of the type |
/// | `codec = Cbor` | `RemoteMessage::CODEC` | `Bincode` |
#[proc_macro_derive(RemoteMessage, attributes(message))]
pub fn derive_remote_message(input: TokenStream) -> TokenStream {
    derive::expand(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Turns the methods in an `impl Actor` or `impl Durable` block into messages.
#[proc_macro_attribute]
pub fn messages(options: TokenStream, block: TokenStream) -> TokenStream {
    messages::expand(&quote!(::airside), options.into(), block.into()).into()
}

/// Turns the methods in an `impl Actor` block into messages.
#[proc_macro_attribute]
pub fn core_messages(options: TokenStream, block: TokenStream) -> TokenStream {
    messages::expand(&quote!(::airside_core), options.into(), block.into()).into()
}
