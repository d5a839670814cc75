//! `#[messages]`. `options`, `block` and `method` read the user's code, and `generate` writes the
//! message enum, the dispatch and the client.

mod block;
mod generate;
mod method;
mod options;
mod types;

use proc_macro2::TokenStream;
use quote::quote;

use block::ActorBlock;
use options::Options;

/// Expands the attribute. `airside` is the path of the crate that the generated code uses.
///
/// A wrong option or method is left out, and the rest is still generated. Otherwise every use of the
/// actor would be an error too, and would hide the cause.
pub(crate) fn expand(
    airside: &TokenStream,
    options: TokenStream,
    block: TokenStream,
) -> TokenStream {
    let mut errors = Vec::new();
    let options = Options::parse(options, &mut errors);
    let generated = match syn::parse2(block).and_then(|block| ActorBlock::read(block, &mut errors))
    {
        Ok(actor) => generate::all(airside, &options, &actor),
        Err(error) => error.into_compile_error(),
    };
    let errors = errors.into_iter().map(syn::Error::into_compile_error);
    quote!(#(#errors)* #generated)
}
