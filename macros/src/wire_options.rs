//! The options that say how a message crosses the network, which both macros have.

use proc_macro2::TokenStream;
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::{Error, Generics, Ident, LitStr, parse_quote};

#[derive(Default)]
pub(crate) struct WireOptions {
    name: Option<LitStr>,
    codec: Option<Ident>,
}

impl WireOptions {
    /// Reads `option` if it is one of these options, and returns whether it was.
    pub(crate) fn read(&mut self, option: &ParseNestedMeta<'_>) -> syn::Result<bool> {
        if option.path.is_ident("name") {
            let name: LitStr = option.value()?.parse()?;
            if name.value().is_empty() || name.value().starts_with("airside.") {
                let problem = "a name must not be empty, or begin with `airside.`";
                return Err(Error::new_spanned(name, problem));
            }
            self.name = Some(name);
        } else if option.path.is_ident("codec") {
            let codec: Ident = option.value()?.parse()?;
            if codec != "Bincode" && codec != "Cbor" {
                return Err(Error::new_spanned(codec, "the codec is `Bincode` or `Cbor`"));
            }
            self.codec = Some(codec);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub(crate) fn is_any_set(&self) -> bool {
        self.name.is_some() || self.codec.is_some()
    }

    /// Returns the `impl RemoteMessage` for the type `message`. `airside` is the path of the crate.
    pub(crate) fn remote_message_impl(
        &self,
        airside: &TokenStream,
        message: &Ident,
        generics: &Generics,
        default_name: TokenStream,
    ) -> TokenStream {
        let mut generics = generics.clone();
        if !generics.params.is_empty() {
            generics.make_where_clause().predicates.push(parse_quote! {
                Self: ::serde::Serialize + ::serde::de::DeserializeOwned + Send + 'static
            });
        }
        let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
        let name = self.name.as_ref().map_or(default_name, |name| quote!(#name));
        let codec = self.codec.iter();
        quote! {
            impl #impl_generics #airside::RemoteMessage for #message #type_generics #where_clause {
                const NAME: &'static str = #name;
                #(const CODEC: #airside::Codec = #airside::Codec::#codec;)*
            }
        }
    }
}
