//! Reading one method as a message.

use heck::ToUpperCamelCase;
use syn::ext::IdentExt;
use syn::{
    Attribute, Error, FnArg, Ident, ImplItemFn, Pat, PatType, ReceiverKind, ReturnType, Signature,
    Type, parse_quote,
};

use super::block::ActorTrait;
use super::types::{arguments_of, find_word, is_named, is_unit, ungrouped};

/// A call of one of these on a ref would reach `ActorRef`'s own method, and never the client's.
const METHODS_OF_ACTOR_REF: [&str; 25] = [
    "add_routee",
    "ask",
    "blocking_ask",
    "blocking_send",
    "broadcast",
    "clone",
    "depth",
    "deserialize",
    "eq",
    "fmt",
    "hash",
    "kill",
    "map",
    "node",
    "path",
    "remove_routee",
    "resize",
    "routees",
    "routees_ready",
    "send",
    "serialize",
    "stop",
    "strategy",
    "tell",
    "terminated",
];

pub(super) struct Method {
    pub(super) name: Ident,
    pub(super) variant: Ident,
    pub(super) attributes: Vec<Attribute>,
    pub(super) is_async: bool,
    /// Whether it is marked `#[http]`.
    pub(super) is_served: bool,
    /// The parameters after `self`, in their order.
    pub(super) parameters: Vec<Parameter>,
    pub(super) reply: Reply,
    /// Whether the method returns a `Result` whose error is a `Failure`.
    pub(super) can_fail: bool,
    pub(super) output: ReturnType,
}

/// Where the dispatch gets an argument from.
pub(super) enum Parameter {
    Field(Box<Field>),
    Context,
    State,
    ReplyTo,
}

/// A field of the message.
pub(super) struct Field {
    pub(super) name: Ident,
    pub(super) field_type: Type,
    pub(super) attributes: Vec<Attribute>,
}

/// How a message is answered, with the type of the answer.
pub(super) enum Reply {
    None,
    Returned(Type),
    /// The method takes the `ReplyTo`, so it may answer later.
    SentByMethod(Type),
}

impl Reply {
    pub(super) fn value_type(&self) -> Option<&Type> {
        match self {
            Self::None => None,
            Self::Returned(value) | Self::SentByMethod(value) => Some(value),
        }
    }
}

impl Method {
    pub(super) fn read(function: &ImplItemFn, actor_trait: ActorTrait) -> syn::Result<Self> {
        let signature = &function.sig;
        check_signature(signature)?;
        let mut parameters = Vec::new();
        let mut taken_reply = None;
        for input in &signature.inputs {
            let FnArg::Typed(input) = input else { continue };
            match arguments_of(&input.ty, "ReplyTo").as_deref() {
                Some(&[value]) if taken_reply.is_none() => {
                    taken_reply = Some(value.clone());
                    parameters.push(Parameter::ReplyTo);
                }
                _ => parameters.push(Parameter::read(input, actor_trait)?),
            }
        }
        let (returned, can_fail) = without_failure(&signature.output);
        let mark = |name| function.attrs.iter().find(|attribute| attribute.path().is_ident(name));
        let is_tell = mark("tell").is_some();
        if is_tell && let Some(http) = mark("http") {
            return Err(Error::new_spanned(
                http,
                "an HTTP request needs a reply, so this cannot be a `#[tell]`",
            ));
        }
        let reply = match (is_tell, taken_reply) {
            (false, None) => Reply::Returned(returned),
            (true, None) if is_unit(&returned) => Reply::None,
            (false, Some(value)) if is_unit(&returned) => Reply::SentByMethod(value),
            (true, Some(value)) => {
                return Err(Error::new_spanned(value, "a `#[tell]` has no reply"));
            }
            _ => {
                let problem = "a method that is a `#[tell]`, or takes a `ReplyTo`, returns nothing \
                    or `Result<(), Failure>`";
                return Err(Error::new_spanned(returned, problem));
            }
        };
        let variant = signature.ident.unraw().to_string().to_upper_camel_case();
        let method = Self {
            name: signature.ident.clone(),
            variant: identifier(&variant, &signature.ident)?,
            attributes: function.attrs.clone(),
            is_async: signature.asyncness.is_some(),
            is_served: mark("http").is_some(),
            parameters,
            reply,
            can_fail,
            output: signature.output.clone(),
        };
        method.message_types().try_for_each(check_message_type)?;
        if let Some(value) = method.reply.value_type()
            && arguments_of(value, "Result").is_some_and(|arguments| arguments.len() != 2)
        {
            return Err(Error::new_spanned(value, "write this type in full, as `Result<T, E>`"));
        }
        Ok(method)
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.parameters.iter().filter_map(|parameter| match parameter {
            Parameter::Field(field) => Some(&**field),
            _ => None,
        })
    }

    /// Returns the types of the fields and of the reply.
    pub(super) fn message_types(&self) -> impl Iterator<Item = &Type> {
        self.fields().map(|field| &field.field_type).chain(self.reply.value_type())
    }

    /// Returns the method's attributes that have one of the `names`.
    pub(super) fn attributes_named(&self, names: &[&str]) -> Vec<&Attribute> {
        let is_wanted =
            |attribute: &&Attribute| names.iter().any(|it| attribute.path().is_ident(it));
        self.attributes.iter().filter(is_wanted).collect()
    }
}

impl Parameter {
    fn read(input: &PatType, actor_trait: ActorTrait) -> syn::Result<Self> {
        if let Type::Reference(reference) = ungrouped(&input.ty) {
            let is = |name| is_named(&reference.elem, name);
            let problem = match actor_trait {
                ActorTrait::Actor if is("Context") => return Ok(Self::Context),
                ActorTrait::Durable if is("DurableContext") => return Ok(Self::Context),
                ActorTrait::Durable if is("State") => return Ok(Self::State),
                ActorTrait::Actor => "`&mut Context<Self>`",
                ActorTrait::Durable => "`&mut State<...>` and `&mut DurableContext<Self>`",
            };
            let problem = format!("a message owns its fields; a method can borrow only {problem}");
            return Err(Error::new_spanned(&input.ty, problem));
        }
        let Pat::Ident(pattern) = &*input.pat else {
            return Err(Error::new_spanned(&input.pat, "this becomes a field, so it needs a name"));
        };
        // The field keeps its name on the wire when the method stops using the parameter.
        let name = identifier(pattern.ident.to_string().trim_start_matches('_'), &pattern.ident)?;
        if name == "reply" {
            return Err(Error::new_spanned(
                name,
                "the field `reply` holds the message's `ReplyTo`",
            ));
        }
        let (field_type, attributes) = ((*input.ty).clone(), input.attrs.clone());
        Ok(Self::Field(Box::new(Field { name, field_type, attributes })))
    }
}

/// Returns the identifier `text`, which is made from `source` and is reported at its place.
fn identifier(text: &str, source: &Ident) -> syn::Result<Ident> {
    let mut ident: Ident = syn::parse_str(text)
        .map_err(|_| Error::new_spanned(source, format!("`{text}` is not a valid name")))?;
    ident.set_span(source.span());
    Ok(ident)
}

fn check_signature(signature: &Signature) -> syn::Result<()> {
    let name = &signature.ident;
    if !signature.receiver().is_some_and(|it| matches!(it.kind, ReceiverKind::Reference(..))) {
        let problem = "a message's method takes `&self` or `&mut self`; put other functions in an \
            `impl` block of their own";
        return Err(Error::new_spanned(name, problem));
    }
    if !signature.generics.params.is_empty() {
        let problem = "a message's method cannot be generic, but its actor can";
        return Err(Error::new_spanned(&signature.generics, problem));
    }
    if METHODS_OF_ACTOR_REF.iter().any(|taken| name == taken) {
        let problem = format!("`ActorRef` has its own method `{name}`, so this needs another name");
        return Err(Error::new_spanned(name, problem));
    }
    Ok(())
}

/// Refuses a type that cannot stand in the message enum.
fn check_message_type(written: &Type) -> syn::Result<()> {
    match find_word(written, "Self").or_else(|| find_word(written, "impl")) {
        Some(word) => {
            let problem = format!("a message cannot have `{word}` in it; name the type");
            Err(Error::new(word.span(), problem))
        }
        None => Ok(()),
    }
}

/// Returns `T` and true for `Result<T, Failure>`. Returns any other type as it is, and false.
fn without_failure(output: &ReturnType) -> (Type, bool) {
    let ReturnType::Type(_, written) = output else { return (parse_quote!(()), false) };
    match arguments_of(written, "Result").as_deref() {
        Some(&[value, error]) if is_named(error, "Failure") => (value.clone(), true),
        _ => ((**written).clone(), false),
    }
}

/// Removes the attributes that only the message enum can have.
pub(super) fn remove_own_attributes(function: &mut ImplItemFn) {
    let is_kept =
        |it: &Attribute| !["tell", "http", "serde"].iter().any(|own| it.path().is_ident(own));
    function.attrs.retain(is_kept);
    for input in &mut function.sig.inputs {
        if let FnArg::Typed(input) = input {
            input.attrs.retain(is_kept);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_public_method_of_actor_ref_is_refused_as_the_name_of_a_message() {
        let api = include_str!("../../../integration-tests/public-api.txt");
        let methods =
            api.lines().filter_map(|line| line.split_once("fn airside_core::ActorRef<M>::"));
        let mut names: Vec<_> =
            methods.filter_map(|(_, rest)| rest.split(['(', '<']).next()).collect();
        names.sort_unstable();
        assert_eq!(names, super::METHODS_OF_ACTOR_REF);
    }
}
