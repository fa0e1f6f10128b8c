//! Sorts a function's parameters into its data and the extras that the SDK supplies.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Error, FnArg, GenericArgument, GenericParam, Ident, Pat, PatType, PathArguments, Result,
    ReturnType, Signature, Type, TypeReference,
};

use crate::role::{Marker, Role};

pub struct Function {
    pub marker: Marker,
    pub ident: Ident,
    /// Where to point when the result has the wrong type.
    pub returns: Span,
    parameters: Vec<(Parameter, Type)>,
}

enum Parameter {
    Data,
    Settings,
    Context,
    Key,
    Processor,
    Store { name: String, writes: bool },
}

/// Where the value of an ordinary parameter comes from.
pub enum Source {
    /// A `Cell`, to be decoded as the parameter's type.
    Encoded(TokenStream),
    Ready(TokenStream),
}

/// A call of the author's function.
pub struct Invocation {
    /// Statements to run once, when the function is bound.
    pub setup: TokenStream,
    /// An expression for what it returned, with any error passed on by `?`.
    pub call: TokenStream,
}

impl Function {
    pub fn new(marker: Marker, signature: &Signature) -> Result<Self> {
        if let Some(keyword) = signature.asyncness {
            return Err(Error::new(keyword.span, "a plugin's function cannot be `async`"));
        }
        let mut generics = signature.generics.params.iter();
        if let Some(generic) =
            generics.find(|generic| !matches!(generic, GenericParam::Lifetime(_)))
        {
            return Err(Error::new(generic.span(), "a plugin's function needs concrete types"));
        }
        let parameters = signature.inputs.iter().map(|input| match input {
            FnArg::Typed(typed) => Ok((classify(typed)?, (*typed.ty).clone())),
            FnArg::Receiver(_) => {
                Err(Error::new(input.span(), "a plugin's function has no `self`"))
            }
        });
        let returns = match &signature.output {
            ReturnType::Type(_, returned) => returned.span(),
            ReturnType::Default => signature.ident.span(),
        };
        let parameters = parameters.collect::<Result<_>>()?;
        let function = Self { marker, ident: signature.ident.clone(), returns, parameters };
        function.check_parameters()?;
        Ok(function)
    }

    fn check_parameters(&self) -> Result<()> {
        let spec = self.marker.spec;
        if let Some(extra) = self.data().nth(spec.parameters.len()) {
            let expected: String = spec.parameters.iter().map(|name| format!("{name}, ")).collect();
            let message = format!(
                "too many parameters: `#[{}]` takes {expected}`&Settings`, `&Context` and `Key<T>`",
                spec.name
            );
            return Err(Error::new(extra.span(), message));
        }
        let processes = matches!(spec.role, Role::Processor | Role::Timer | Role::Schedule);
        for (parameter, ty) in &self.parameters {
            if !processes && matches!(parameter, Parameter::Processor | Parameter::Store { .. }) {
                let message =
                    "only a `#[processor]`, its `#[timer]` and its `#[schedule]`s can take this";
                return Err(Error::new(ty.span(), message));
            }
        }
        Ok(())
    }

    pub fn name(&self) -> String {
        self.ident.unraw().to_string()
    }

    pub fn role(&self) -> Role {
        self.marker.spec.role
    }

    /// The types of the ordinary parameters.
    pub fn data(&self) -> impl Iterator<Item = &Type> {
        self.parameters
            .iter()
            .filter(|(parameter, _)| matches!(parameter, Parameter::Data))
            .map(|p| &p.1)
    }

    /// The name of each parameter that is a `Store`, and the type of its values. It leaves out
    /// types that borrow, since a store can only write those.
    pub fn stores(&self) -> impl Iterator<Item = (&str, &Type)> {
        self.parameters.iter().filter_map(|(parameter, ty)| {
            let Parameter::Store { name, writes: true } = parameter else { return None };
            let PathArguments::AngleBracketed(generics) = &last_segment(referent(ty))?.arguments
            else {
                return None;
            };
            let mut types = generics.args.iter().filter_map(|argument| match argument {
                GenericArgument::Type(ty) => Some(ty),
                _ => None,
            });
            let value = types.nth(1)?;
            (!quote!(#value).to_string().contains(['&', '\''])).then_some((name.as_str(), value))
        })
    }

    /// Whether it has that ordinary parameter, and null does not fit it.
    pub fn needs(&self, data: usize) -> bool {
        self.data().nth(data).is_some_and(|ty| type_name(referent(ty)) != "Option")
    }

    /// The code expects `binding` in `setup`, and `context` in `call`.
    pub fn invoke(&self, sources: impl IntoIterator<Item = Source>) -> Invocation {
        let mut sources = sources.into_iter();
        let mut setup = TokenStream::new();
        let context = quote!(context);
        let arguments = self.parameters.iter().enumerate().map(|(index, (parameter, ty))| {
            let (held, span) = (format_ident!("parameter_{index}"), ty.span());
            let lend = lend(ty);
            match parameter {
                Parameter::Data => match sources.next().expect("the parameters were counted") {
                    Source::Ready(value) => respan(value, span),
                    Source::Encoded(cell) if borrows_from_input(ty) => {
                        quote_spanned!(span=> #cell.decode()?)
                    }
                    Source::Encoded(cell) => {
                        let owned = lend.as_ref().map(|_| referent(ty)).map(|ty| quote!(::<#ty>));
                        quote_spanned!(span=> #lend #cell.decode #owned()?)
                    }
                },
                Parameter::Settings => {
                    let (settings, binding) = (referent(ty), quote!(binding));
                    setup.extend(
                        quote_spanned!(span=> let #held: #settings = #binding.settings()?;),
                    );
                    quote!(&#held)
                }
                Parameter::Context | Parameter::Processor => context.clone(),
                Parameter::Key => quote_spanned!(span=> #lend ::weir::Key(#context.key()?)),
                Parameter::Store { name, writes } => {
                    setup.extend(quote!(let #held = binding.store(#name, #writes)?;));
                    let open = format_ident!("{}_at", if *writes { "store" } else { "table" });
                    quote_spanned!(span=> #lend #context.#open(#held))
                }
            }
        });
        let (ident, arguments) = (&self.ident, arguments.collect::<Vec<_>>());
        let call = quote_spanned!(self.returns=> __weir::Returned(self::#ident(#(#arguments),*)).outcome()?);
        Invocation { setup, call }
    }
}

fn classify(parameter: &PatType) -> Result<Parameter> {
    let ty = &*parameter.ty;
    let name = match &*parameter.pat {
        Pat::Ident(pattern) => Some(pattern.ident.unraw().to_string()),
        _ => None,
    };
    let type_name = type_name(referent(ty));
    let shared = matches!(ty, Type::Reference(reference) if reference.mutability.is_none());
    let by_reference = |parameter| match shared {
        true => Ok(parameter),
        false => Err(Error::new(ty.span(), format!("take this as `&{type_name}`"))),
    };
    match type_name.as_str() {
        "Context" => by_reference(Parameter::Context),
        "Processor" => by_reference(Parameter::Processor),
        "Settings" => by_reference(Parameter::Settings),
        _ if name.as_deref() == Some("settings") => by_reference(Parameter::Settings),
        // The author's own `Key`, `Store` or `Table` is unlikely to be generic.
        _ if !is_generic(referent(ty)) => Ok(Parameter::Data),
        "Key" => Ok(Parameter::Key),
        "Store" | "Table" => {
            let unnamed =
                || Error::new(parameter.pat.span(), "name this parameter after its store");
            Ok(Parameter::Store { name: name.ok_or_else(unnamed)?, writes: type_name == "Store" })
        }
        _ => Ok(Parameter::Data),
    }
}

/// `&` or `&mut`, if the type is such a reference.
pub fn lend(ty: &Type) -> Option<TokenStream> {
    let Type::Reference(TypeReference { mutability, .. }) = ty else { return None };
    Some(quote!(&#mutability))
}

/// `T`, given a `&T` that points to a decoded value.
pub fn decoded_and_shared(ty: &Type) -> Option<&Type> {
    let is_shared = matches!(ty, Type::Reference(reference) if reference.mutability.is_none());
    (is_shared && !borrows_from_input(ty)).then(|| referent(ty))
}

/// `T`, given `T`, `&T` or `&mut T`.
pub fn referent(ty: &Type) -> &Type {
    match ty {
        Type::Reference(reference) => &reference.elem,
        Type::Group(group) => referent(&group.elem),
        other => other,
    }
}

fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    if let Type::Path(path) = ty { path.path.segments.last() } else { None }
}

fn type_name(ty: &Type) -> String {
    last_segment(ty).map(|segment| segment.ident.to_string()).unwrap_or_default()
}

fn is_generic(ty: &Type) -> bool {
    last_segment(ty).is_some_and(|segment| !segment.arguments.is_empty())
}

/// Any other reference points to a value that is decoded first.
fn borrows_from_input(ty: &Type) -> bool {
    let referent = referent(ty);
    matches!(referent, Type::Slice(_)) || matches!(type_name(referent).as_str(), "str" | "RawValue")
}

/// Makes the compiler report a mismatch at the author's parameter.
fn respan(tokens: TokenStream, span: Span) -> TokenStream {
    let moved = tokens.into_iter().map(|mut token| {
        token.set_span(token.span().located_at(span));
        token
    });
    moved.collect()
}
