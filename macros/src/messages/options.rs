//! The options in `#[messages(...)]`.

use proc_macro2::TokenStream;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Expr, Path};

use crate::wire_options::WireOptions;

#[derive(Default)]
pub(super) struct Options {
    is_marked_remote: bool,
    pub(super) wire: WireOptions,
    /// The default timeout of the client's calls.
    pub(super) timeout: Option<Expr>,
    /// More traits for the message enum to derive.
    pub(super) derives: Vec<Path>,
}

impl Options {
    pub(super) fn parse(tokens: TokenStream, errors: &mut Vec<syn::Error>) -> Self {
        let mut options = Self::default();
        errors.extend(syn::meta::parser(|option| options.read(&option)).parse2(tokens).err());
        options
    }

    fn read(&mut self, option: &ParseNestedMeta<'_>) -> syn::Result<()> {
        if option.path.is_ident("remote") {
            self.is_marked_remote = true;
        } else if option.path.is_ident("timeout") {
            self.timeout = Some(option.value()?.parse()?);
        } else if option.path.is_ident("derive") {
            option.parse_nested_meta(|derived| {
                self.derives.push(derived.path);
                Ok(())
            })?;
        } else if !self.wire.read(option)? {
            return Err(option.error(
                "the options are `remote`, `name = \"...\"`, `codec = Cbor`, \
                 `timeout = DURATION` and `derive(...)`",
            ));
        }
        Ok(())
    }

    pub(super) fn is_remote(&self) -> bool {
        self.is_marked_remote || self.wire.is_any_set()
    }
}
