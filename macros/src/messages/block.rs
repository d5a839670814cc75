//! Reading the `impl` block: which of its items belong to the trait, and which are messages.

use std::mem;

use quote::{ToTokens, format_ident};
use syn::{Error, GenericParam, Generics, Ident, ImplItem, ImplItemFn, ItemImpl, Type};

use super::method::{Method, remove_own_attributes};
use super::types::{find_word, ungrouped};

/// The trait that a block implements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ActorTrait {
    Actor,
    Durable,
}

impl ActorTrait {
    /// Returns the trait's optional functions, which stay in the `impl` of the trait.
    fn hooks(self) -> &'static [&'static str] {
        match self {
            Self::Actor => &["started", "stopped"],
            Self::Durable => &["started", "upgrade_state", "upgrade_message", "upgrade_event"],
        }
    }
}

pub(super) struct ActorBlock {
    pub(super) actor_trait: ActorTrait,
    /// The name of the actor's type, without its path or its generic arguments.
    pub(super) name: Ident,
    /// The user's block, with only the items that belong to the trait.
    pub(super) trait_impl: ItemImpl,
    /// The functions that were taken out of the block, without the attributes of this macro.
    pub(super) functions: Vec<ImplItemFn>,
    /// What each valid function means as a message.
    pub(super) methods: Vec<Method>,
}

impl ActorBlock {
    /// Reads `block`. A mistake in one of its items is added to `errors`.
    pub(super) fn read(mut block: ItemImpl, errors: &mut Vec<Error>) -> syn::Result<Self> {
        let trait_name = block.trait_.as_ref().and_then(|(path, _)| path.segments.last());
        let actor_trait = match trait_name {
            Some(segment) if segment.ident == "Actor" => ActorTrait::Actor,
            Some(segment) if segment.ident == "Durable" => ActorTrait::Durable,
            _ => {
                let problem =
                    "`#[messages]` goes on `impl Actor for ...` or `impl Durable for ...`";
                return Err(Error::new_spanned(&block.self_ty, problem));
            }
        };
        let name = match ungrouped(&block.self_ty) {
            Type::Path(path) => path.path.segments.last().map(|segment| segment.ident.clone()),
            _ => None,
        };
        let name =
            name.ok_or_else(|| Error::new_spanned(&block.self_ty, "expected a named type"))?;
        let items = mem::take(&mut block.items);
        let mut actor = Self {
            actor_trait,
            name,
            trait_impl: block,
            functions: Vec::new(),
            methods: Vec::new(),
        };
        for item in items {
            errors.extend(actor.add(item).err());
        }
        Ok(actor)
    }

    fn add(&mut self, item: ImplItem) -> syn::Result<()> {
        let is_hook = |name: &Ident| self.actor_trait.hooks().iter().any(|hook| name == hook);
        match item {
            ImplItem::Type(item) if item.ident == "Message" => {
                return Err(Error::new_spanned(item.ident, "`#[messages]` defines `Message`"));
            }
            ImplItem::Fn(item) if item.sig.ident == "handle" => {
                return Err(Error::new_spanned(item.sig.ident, "`#[messages]` defines `handle`"));
            }
            ImplItem::Fn(mut function) if !is_hook(&function.sig.ident) => {
                let method = Method::read(&function, self.actor_trait);
                remove_own_attributes(&mut function);
                self.functions.push(function);
                self.methods.push(method?);
            }
            item => self.trait_impl.items.push(item),
        }
        Ok(())
    }

    /// Returns the name of a generated item: the actor's name, followed by `suffix`.
    pub(super) fn item_name(&self, suffix: &str) -> Ident {
        format_ident!("{}{suffix}", self.name, span = self.name.span())
    }

    /// Returns those generic parameters of the block that the messages use, with their bounds. An
    /// enum must use all of its parameters.
    pub(super) fn message_generics(&self) -> Generics {
        let mut generics = self.trait_impl.generics.clone();
        let is_used = |name: &str| {
            let mut types = self.methods.iter().flat_map(Method::message_types);
            types.any(|written| find_word(&written, name).is_some())
        };
        let names = generics.params.iter().map(parameter_name);
        let unused: Vec<_> = names.filter(|name| !is_used(name)).collect();
        let params = mem::take(&mut generics.params).into_iter();
        generics.params = params.filter(|param| !unused.contains(&parameter_name(param))).collect();
        if let Some(clause) = &mut generics.where_clause {
            let mut predicates = Vec::from_iter(mem::take(&mut clause.predicates));
            for name in unused.iter().map(String::as_str).chain(["Self"]) {
                predicates.retain(|predicate| find_word(predicate, name).is_none());
            }
            clause.predicates.extend(predicates);
        }
        generics
    }
}

fn parameter_name(parameter: &GenericParam) -> String {
    match parameter {
        GenericParam::Type(parameter) => parameter.ident.to_string(),
        GenericParam::Const(parameter) => parameter.ident.to_string(),
        GenericParam::Lifetime(parameter) => parameter.lifetime.to_token_stream().to_string(),
    }
}
