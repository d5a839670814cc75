//! `#[derive(RemoteMessage)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::DeriveInput;
use syn::ext::IdentExt;

use crate::wire_options::WireOptions;

pub(crate) fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let DeriveInput { attrs, ident, generics, .. } = syn::parse2(input)?;
    let mut options = WireOptions::default();
    for attribute in attrs.iter().filter(|attribute| attribute.path().is_ident("message")) {
        attribute.parse_nested_meta(|option| {
            if options.read(&option)? {
                return Ok(());
            }
            Err(option.error("the options are `name = \"...\"` and `codec = Cbor`"))
        })?;
    }
    let type_name = ident.unraw().to_string();
    Ok(options.remote_message_impl(&quote!(::airside), &ident, &generics, quote!(#type_name)))
}
