//! Recognising types by how they are written. A macro cannot see through an alias.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{GenericArgument, Ident, PathArguments, Type};

/// Returns `written` without the invisible group that a `macro_rules` macro puts around a type.
pub(super) fn ungrouped(written: &Type) -> &Type {
    match written {
        Type::Group(group) => ungrouped(&group.elem),
        other => other,
    }
}

/// Returns the type arguments of `written`, if the last segment of its path is `name`.
pub(super) fn arguments_of<'a>(written: &'a Type, name: &str) -> Option<Vec<&'a Type>> {
    let Type::Path(path) = ungrouped(written) else { return None };
    let segment = path.path.segments.last().filter(|segment| segment.ident == name)?;
    let mut types = Vec::new();
    if let PathArguments::AngleBracketed(arguments) = &segment.arguments {
        for argument in &arguments.args {
            if let GenericArgument::Type(argument) = argument {
                types.push(argument);
            }
        }
    }
    Some(types)
}

pub(super) fn is_named(written: &Type, name: &str) -> bool {
    arguments_of(written, name).is_some()
}

pub(super) fn is_unit(written: &Type) -> bool {
    matches!(ungrouped(written), Type::Tuple(tuple) if tuple.elems.is_empty())
}

/// Returns the first place in `code` at which the identifier or keyword `word` stands.
pub(super) fn find_word(code: &impl ToTokens, word: &str) -> Option<Ident> {
    fn find(tokens: TokenStream, word: &str) -> Option<Ident> {
        tokens.into_iter().find_map(|token| match token {
            TokenTree::Ident(ident) if ident == word => Some(ident),
            TokenTree::Group(group) => find(group.stream(), word),
            _ => None,
        })
    }
    find(code.to_token_stream(), word)
}
