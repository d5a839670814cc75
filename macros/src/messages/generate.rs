//! Writing the message enum, the dispatch and the client.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Generics, Ident, ImplItem, parse_quote};

use super::block::{ActorBlock, ActorTrait};
use super::method::{Field, Method, Parameter, Reply};
use super::options::Options;
use super::types::arguments_of;

/// What all parts of the generated code are made from.
struct Generator<'a> {
    /// The path of the crate.
    airside: &'a TokenStream,
    options: &'a Options,
    actor: &'a ActorBlock,
    /// The name of the message enum.
    message: Ident,
    /// The generic parameters of the message enum and of the client.
    generics: Generics,
}

pub(super) fn all(airside: &TokenStream, options: &Options, actor: &ActorBlock) -> TokenStream {
    let message = actor.item_name("Message");
    let generator =
        Generator { airside, options, actor, message, generics: actor.message_generics() };
    let parts = [
        generator.message_enum(),
        generator.impls_of_actor(),
        generator.client(),
        generator.http_methods(),
    ];
    parts.into_iter().collect()
}

/// Returns the name of a generated variable, which cannot collide with a field of the same name.
fn variable(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

impl Generator<'_> {
    fn is_remote(&self) -> bool {
        self.actor.actor_trait == ActorTrait::Durable || self.options.is_remote()
    }

    fn message_type(&self) -> TokenStream {
        let (message, (_, type_generics, _)) = (&self.message, self.generics.split_for_impl());
        quote!(#message #type_generics)
    }

    fn message_enum(&self) -> TokenStream {
        let Self { airside, options, actor, message, generics } = self;
        let is_durable = actor.actor_trait == ActorTrait::Durable;
        let mut serde_attributes = TokenStream::new();
        let mut remote_message_impl = TokenStream::new();
        if self.is_remote() {
            // The user's own bounds are kept. Those that serde would add are ambiguous beside them.
            serde_attributes = quote! {
                #[derive(::serde::Serialize, ::serde::Deserialize)]
                #[serde(bound = "")]
            };
            let actor_type = &actor.trait_impl.self_ty;
            let name = if is_durable && actor.trait_impl.generics.params.is_empty() {
                quote!(<#actor_type as #airside::Durable>::NAME)
            } else {
                message.unraw().to_string().into_token_stream()
            };
            remote_message_impl =
                options.wire.remote_message_impl(airside, message, generics, name);
        }
        let doc = format!("The messages of `{}`.", actor.name);
        let derives = &options.derives;
        let variants = actor.methods.iter().map(|method| self.variant(method));
        let where_clause = &generics.where_clause;
        quote! {
            #[doc = #doc]
            #[derive(#(#derives),*)]
            #serde_attributes
            #[allow(missing_docs, private_bounds, private_interfaces, unreachable_pub)]
            #[allow(clippy::enum_variant_names, clippy::large_enum_variant, clippy::type_complexity)]
            pub enum #message #generics #where_clause {
                #(#variants,)*
            }

            #remote_message_impl
        }
    }

    /// A variant without fields has braces too, so that a later version can add a field to it.
    fn variant(&self, method: &Method) -> TokenStream {
        let attributes = method.attributes_named(&["doc", "cfg", "serde"]);
        let variant = &method.variant;
        // A local message has no use for the attributes that are meant for its HTTP request.
        let keeps_serde = self.is_remote() || !method.is_served;
        let fields = method.fields().map(|field| field_declaration(field, keeps_serde));
        let reply = method.reply.value_type().map(|value| {
            let airside = located_at(self.airside, value.span());
            quote_spanned!(value.span()=> reply: #airside::ReplyTo<#value>)
        });
        quote!(#(#attributes)* #variant { #(#fields,)* #reply })
    }

    /// Returns the variant of `method` with each field set to, or bound to, its own name.
    fn variant_with_fields(&self, method: &Method) -> TokenStream {
        let (message, variant) = (&self.message, &method.variant);
        let names = method.fields().map(|field| &field.name);
        let reply = method.reply.value_type().map(|_| variable("reply")).into_iter();
        quote!(#message::#variant { #(#names,)* #(#reply)* })
    }

    /// Returns the user's methods in an inherent `impl`, and the `impl` of the trait.
    fn impls_of_actor(&self) -> TokenStream {
        let Self { airside, actor, .. } = self;
        let [message, state, ctx] = ["message", "state", "ctx"].map(variable);
        let context_parameters = match actor.actor_trait {
            ActorTrait::Actor => quote!(#ctx: &mut #airside::Context<Self>),
            ActorTrait::Durable => quote! {
                #state: &mut #airside::State<Self::State>,
                #ctx: &mut #airside::DurableContext<Self>
            },
        };
        let message_type = self.message_type();
        let arms = actor.methods.iter().map(|method| self.dispatch_arm(method));
        let mut trait_impl = actor.trait_impl.clone();
        trait_impl.items.push(parse_quote!(type Message = #message_type;));
        trait_impl.items.push(ImplItem::Verbatim(quote! {
            async fn handle(
                &mut self,
                #message: Self::Message,
                #context_parameters
            ) -> ::core::result::Result<(), #airside::Failure> {
                match #message {
                    #(#arms)*
                }
            }
        }));
        let (impl_generics, _, where_clause) = trait_impl.generics.split_for_impl();
        let (attributes, actor_type) = (&trait_impl.attrs, &trait_impl.self_ty);
        let functions = &actor.functions;
        quote! {
            #(#attributes)*
            impl #impl_generics #actor_type #where_clause {
                #(#functions)*
            }

            #trait_impl
        }
    }

    fn dispatch_arm(&self, method: &Method) -> TokenStream {
        let reply = variable("reply");
        let arguments = method.parameters.iter().map(|parameter| match parameter {
            Parameter::Field(field) => field.name.clone(),
            Parameter::Context => variable("ctx"),
            Parameter::State => variable("state"),
            Parameter::ReplyTo => reply.clone(),
        });
        let name = &method.name;
        let mut call = quote!(Self::#name(self, #(#arguments),*));
        if method.is_async {
            call.extend(quote_spanned!(name.span()=> .await));
        }
        if method.can_fail {
            call.extend(quote_spanned!(method.output.span()=> ?));
        }
        if let Reply::Returned(_) = method.reply {
            call = quote!(#reply.send(#call));
        }
        let conditions = method.attributes_named(&["cfg"]);
        let pattern = self.variant_with_fields(method);
        quote! {
            #(#conditions)*
            #[allow(clippy::unit_arg)]
            #pattern => {
                #call;
                ::core::result::Result::Ok(())
            }
        }
    }

    /// Returns the client, which is a trait that the actor's ref implements.
    fn client(&self) -> TokenStream {
        let Self { airside, actor, generics, .. } = self;
        let client = actor.item_name("Client");
        let doc = format!("The methods of `{}`, on the ref of such an actor.", actor.name);
        let mut declarations = TokenStream::new();
        let mut definitions = TokenStream::new();
        for method in &actor.methods {
            let name = &method.name;
            let fields = method.fields().map(|it| (&it.name, &it.field_type));
            let parameters = fields.map(|(name, field_type)| quote!(#name: #field_type));
            let (output, body) = self.client_output_and_body(method);
            let signature = quote!(fn #name(&self, #(#parameters),*) -> #output);
            let attributes = method.attributes_named(&["doc", "cfg"]);
            let conditions = method.attributes_named(&["cfg"]);
            declarations.extend(quote!(#(#attributes)* #signature;));
            definitions.extend(quote!(#(#conditions)* #signature { #body }));
        }
        let message_type = self.message_type();
        let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
        quote! {
            #[doc = #doc]
            #[allow(dead_code, missing_docs, private_bounds, private_interfaces, unreachable_pub)]
            #[allow(clippy::too_many_arguments)]
            pub trait #client #generics #where_clause {
                #declarations
            }

            #[allow(private_interfaces)]
            impl #impl_generics #client #type_generics for #airside::ActorRef<#message_type>
            #where_clause
            {
                #definitions
            }
        }
    }

    /// Returns the `impl HttpMethods`, if any method is marked `#[http]`.
    fn http_methods(&self) -> TokenStream {
        let Self { airside, actor, message, generics, .. } = self;
        let (request, [ask, reply]) =
            (actor.item_name("HttpRequest"), ["ask", "reply"].map(variable));
        let mut variants = TokenStream::new();
        let mut arms = TokenStream::new();
        for method in actor.methods.iter().filter(|method| method.is_served) {
            if !generics.params.is_empty() {
                let problem = "generic messages cannot have `#[http]` methods";
                return syn::Error::new_spanned(&method.name, problem).into_compile_error();
            }
            let (variant, name) = (&method.variant, method.name.unraw().to_string());
            let conditions = method.attributes_named(&["cfg"]);
            let fields = method.fields().map(|field| field_declaration(field, true));
            variants.extend(
                quote!(#(#conditions)* #[serde(rename = #name)] #variant { #(#fields,)* },),
            );
            let (names, built) =
                (method.fields().map(|it| &it.name), self.variant_with_fields(method));
            arms.extend(quote! {
                #(#conditions)*
                #request::#variant { #(#names,)* } => #ask.send(move |#reply| #built).await,
            });
        }
        if variants.is_empty() {
            return variants;
        }
        quote! {
            const _: () = {
                #[derive(::serde::Deserialize)]
                #[serde(deny_unknown_fields)]
                #[allow(missing_docs, private_interfaces, unreachable_pub)]
                #[allow(clippy::enum_variant_names, clippy::large_enum_variant)]
                pub enum #request { #variants }

                impl #airside::HttpMethods for #message {
                    type Request = #request;

                    async fn answer(request: #request, #ask: #airside::HttpAsk<Self>) -> #airside::HttpReply {
                        match request { #arms }
                    }
                }
            };
        }
    }

    fn client_output_and_body(&self, method: &Method) -> (TokenStream, TokenStream) {
        let airside = self.airside;
        let message = self.variant_with_fields(method);
        let Some(value) = method.reply.value_type() else {
            let message_type = self.message_type();
            let output = quote!(::core::result::Result<(), #airside::SendError<#message_type>>);
            return (output, quote!(#airside::ActorRef::tell(self, #message)));
        };
        let (output, constructor) = match arguments_of(value, "Result").as_deref() {
            Some(&[value, error]) => {
                (quote!(#airside::Call<#value, #airside::CallError<#error>>), quote!(for_result))
            }
            _ => (quote!(#airside::Call<#value>), quote!(new)),
        };
        let reply = variable("reply");
        let timeout = self.options.timeout.iter();
        let call = quote!(#airside::Call::#constructor(self, move |#reply| #message));
        (output, quote!(#call #(.timeout(#timeout))*))
    }
}

fn field_declaration(field: &Field, keeps_serde: bool) -> TokenStream {
    let Field { name, field_type, attributes } = field;
    let attributes = attributes.iter().filter(|it| keeps_serde && it.path().is_ident("serde"));
    quote!(#(#attributes)* #name: #field_type)
}

/// Returns `tokens` as if they were written at `place`, so that an error about them points there.
fn located_at(tokens: &TokenStream, place: Span) -> TokenStream {
    let mut moved = TokenStream::new();
    for mut token in tokens.clone() {
        token.set_span(place);
        moved.extend([token]);
    }
    moved
}
