//! Adds to the module a definition for each marked function, and the component's exports.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Item, ItemMod, Result, Type, Visibility, parse_quote};

use crate::role::{Marker, Role, SPECS};
use crate::signature::Source::{Encoded, Ready};
use crate::signature::{Function, Invocation, Source, decoded_and_shared, lend, referent};

pub fn plugin(arguments: TokenStream, module: TokenStream) -> Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new(arguments.span(), "`#[weir::plugin]` takes no options"));
    }
    let misplaced = || {
        let message = "`#[weir::plugin]` goes on a module with a body: `mod rules { ... }`";
        Error::new(Span::call_site(), message)
    };
    let Item::Mod(mut module @ ItemMod { content: Some(_), .. }) = syn::parse2(module)? else {
        return Err(misplaced());
    };
    let items = &mut module.content.as_mut().ok_or_else(misplaced)?.1;
    let functions = take_functions(items)?;
    let definitions = group(&functions)?.iter().map(Group::define).collect::<Result<Vec<_>>>()?;
    items.insert(0, Item::Verbatim(prelude()));
    items.push(Item::Verbatim(exports(&definitions)));
    Ok(quote!(#module))
}

fn prelude() -> TokenStream {
    quote! {
        #[allow(unused_imports)]
        use super::*;

        // The standard library discards what is printed on this target.
        #[cfg(target_arch = "wasm32")]
        #[allow(unused_macros)]
        macro_rules! println { () => { () }; ($($text:tt)+) => { ::weir::info!($($text)+) } }
        #[cfg(target_arch = "wasm32")]
        #[allow(unused_macros)]
        macro_rules! eprintln { () => { () }; ($($text:tt)+) => { ::weir::warn!($($text)+) } }
    }
}

fn exports(definitions: &[TokenStream]) -> TokenStream {
    quote! {
        #[allow(unused, clippy::all, clippy::pedantic)]
        const _: () = {
            use ::std::boxed::Box;
            use ::weir::__private::{self as __weir, Infallible as _, WriteOnly as _};

            struct WeirPlugin;

            impl __weir::Plugin for WeirPlugin {
                const DEFINITIONS: &[__weir::Definition] = &[#(#definitions),*];
            }

            type WeirExports = __weir::Exports<WeirPlugin>;
            #[cfg(target_arch = "wasm32")]
            __weir::wit::export_plugin!(WeirExports with_types_in ::weir::__private::wit);
        };
    }
}

/// Removes weir's attributes from the module's functions.
fn take_functions(items: &mut [Item]) -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    for item in items {
        let Item::Fn(function) = item else { continue };
        for attribute in std::mem::take(&mut function.attrs) {
            let Some(marker) = Marker::parse(&attribute)? else {
                function.attrs.push(attribute);
                continue;
            };
            functions.push(Function::new(marker, &function.sig)?);
            if matches!(function.vis, Visibility::Inherited) {
                function.vis = parse_quote!(pub(super));
                function.attrs.push(parse_quote!(#[allow(private_interfaces)]));
            }
        }
    }
    Ok(functions)
}

/// A function that a pipeline can name, and those that complete it.
struct Group<'a> {
    main: &'a Function,
    parts: Vec<&'a Function>,
}

fn group(functions: &[Function]) -> Result<Vec<Group<'_>>> {
    let mut groups: Vec<Group> = Vec::new();
    for main in functions.iter().filter(|function| function.marker.owner.is_none()) {
        if groups.iter().any(|group| group.main.ident == main.ident) {
            return Err(Error::new(main.marker.span, "a function can be of only one kind"));
        }
        groups.push(Group { main, parts: Vec::new() });
    }
    for part in functions {
        let Marker { spec, owner: Some(owner), span, .. } = &part.marker else { continue };
        let owns = |main: &Function| *owner == main.name() && spec.completes.contains(&main.role());
        let Some(group) = groups.iter_mut().find(|group| owns(group.main)) else {
            let kinds = SPECS.iter().filter(|kind| spec.completes.contains(&kind.role));
            let kinds: Vec<_> = kinds.map(|kind| format!("`#[{}]`", kind.name)).collect();
            let message = format!("this module has no {} named `{owner}`", kinds.join(" or "));
            return Err(Error::new(owner.span(), message));
        };
        if spec.role != Role::Schedule && group.part(spec.role).is_some() {
            return Err(Error::new(*span, format!("`{owner}` already has a `#[{}]`", spec.name)));
        }
        group.parts.push(part);
    }
    if groups.is_empty() {
        let message =
            "this plugin has no functions; mark one with `#[filter]`, `#[map_values]` or the like";
        return Err(Error::new(Span::call_site(), message));
    }
    Ok(groups)
}

impl Group<'_> {
    fn part(&self, role: Role) -> Option<&Function> {
        self.parts.iter().copied().find(|part| part.role() == role)
    }

    fn define(&self) -> Result<TokenStream> {
        let (name, state_version) = (self.main.name(), self.main.marker.version);
        let (kind, traits) = (self.main.marker.spec.name.replace('_', "-"), self.traits());
        let function = match self.main.role() {
            Role::Aggregator | Role::Reducer => self.aggregator()?,
            Role::Processor => self.processor(),
            _ => stateless(self.main),
        };
        Ok(quote! {
            __weir::Definition {
                name: #name,
                kind: #kind,
                traits: &[#(#traits),*],
                state_version: #state_version,
                bind: |binding| ::weir::Result::Ok(#function),
            }
        })
    }

    fn traits(&self) -> Vec<&'static str> {
        let main = self.main;
        let has = |role| self.part(role).is_some();
        let needs_value = match main.role() {
            Role::Partitioner => false,
            Role::Aggregator | Role::Reducer => main.needs(1),
            _ => main.needs(0),
        };
        let traits = [
            ("needs-value", needs_value),
            ("needs-right", main.role() == Role::Joiner && main.needs(1)),
            ("subtract", has(Role::Subtract)),
            ("merge", has(Role::Merge) || main.role() == Role::Reducer),
            ("finish", has(Role::Finish)),
            ("migrate", has(Role::Migrate)),
            ("check", matches!(main.role(), Role::Aggregator | Role::Reducer | Role::Processor)),
        ];
        traits.into_iter().filter(|(_, present)| *present).map(|(name, _)| name).collect()
    }

    fn aggregator(&self) -> Result<TokenStream> {
        let state = referent(accumulator(self.main)?);
        let reduces = self.main.role() == Role::Reducer;
        let updater = |function, parameters: TokenStream, operand| {
            let Invocation { setup, call } = update(function, state, operand)?;
            Ok::<_, Error>(closure(&setup, &quote!(context, mut accumulator #parameters), &call))
        };
        let initial = match self.part(Role::Initial) {
            Some(initial) => Some(returning(initial, [], &quote!(context))),
            None if reduces => None,
            None => Some(quote_spanned! {state.span()=>
                Box::new(|_| ::weir::Result::Ok(<#state as ::std::default::Default>::default()))
            }),
        };
        let add = adder(self.main, state)?;
        let subtract = self.part(Role::Subtract).map(|part| updater(part, quote!(), value()));
        let merge = match self.part(Role::Merge) {
            Some(merge) => Some(updater(merge, quote!(, other), pass(merge, 1, &quote!(other)))?),
            None if reduces => {
                let Invocation { setup, call } = update(self.main, state, Encoded(quote!(row)))?;
                let body =
                    quote!(__weir::Aggregator::<#state>::as_row(context, &other, |row| #call));
                Some(closure(&setup, &quote!(context, mut accumulator, other), &body))
            }
            None => None,
        };
        let finish = self.part(Role::Finish).map(|finish| {
            encoding(finish, [Ready(quote!(accumulator))], &quote!(context, accumulator))
        });
        let [initial, subtract, merge, finish] =
            [initial, subtract.transpose()?, merge, finish].map(optional);
        let migrate = self.migrate();
        let aggregator = quote_spanned! {state.span()=>
            Box::new(__weir::Aggregator::<#state> {
                initial: #initial,
                add: #add,
                subtract: #subtract,
                merge: #merge,
                finish: #finish,
                migrate: #migrate,
            })
        };
        Ok(quote!(__weir::Function::Aggregator(#aggregator)))
    }

    fn migrate(&self) -> TokenStream {
        optional(self.part(Role::Migrate).map(|migrate| {
            let sources = [Ready(quote!(version)), Encoded(quote!(stored)), Ready(quote!(store))];
            encoding(migrate, sources, &quote!(context, version, stored, store))
        }))
    }

    fn processor(&self) -> TokenStream {
        let record = returning(self.main, [value()], &quote!(context));
        let timer = self.part(Role::Timer);
        let timer = optional(
            timer.map(|timer| returning(timer, [Ready(quote!(name))], &quote!(context, name))),
        );
        let schedules =
            self.parts.iter().filter(|part| part.role() == Role::Schedule).map(|part| {
                let (name, Marker { every, wall_clock, .. }) = (part.name(), &part.marker);
                let callback = returning(part, [], &quote!(context));
                quote!((#name, #every, #wall_clock, #callback))
            });
        let stores = [self.main].into_iter().chain(self.parts.iter().copied());
        let checks = stores.flat_map(Function::stores).map(|(name, value)| {
            let values = quote!(__weir::Values::<#value>(::std::marker::PhantomData));
            quote!((binding.store(#name, true)?, #values.check()))
        });
        let (state_version, migrate) = (self.main.marker.version, self.migrate());
        quote! {
            __weir::Function::Processor(__weir::Callbacks {
                record: #record,
                timer: #timer,
                schedules: ::std::vec![#(#schedules),*],
                state_version: #state_version,
                migrate: #migrate,
                checks: ::std::vec![#(#checks),*],
            })
        }
    }
}

fn stateless(function: &Function) -> TokenStream {
    let (context, span) = (quote!(context), function.returns);
    let emitting = |emit: fn(TokenStream, Span) -> TokenStream| {
        let Invocation { setup, call } = function.invoke([value()]);
        closure(&setup, &quote!(context, output), &emit(call, span))
    };
    let (variant, closure) = match function.role() {
        Role::Filter => ("Filter", returning(function, [value()], &context)),
        Role::Timestamp => ("Timestamp", returning(function, [value()], &context)),
        Role::MapValues => ("MapValues", encoding(function, [value()], &context)),
        Role::Branch => ("Branch", encoding(function, [value()], &context)),
        Role::Key => ("Key", encoding(function, [value()], &context)),
        Role::Map => (
            "FlatMap",
            emitting(|call, span| quote_spanned!(span=> output.push(context, 0, #call))),
        ),
        Role::FlatMap => {
            ("FlatMap", emitting(|call, span| quote_spanned!(span=> output.extend(context, #call))))
        }
        Role::Joiner => (
            "Joiner",
            encoding(function, [value(), Encoded(quote!(right))], &quote!(context, right)),
        ),
        _ => {
            let sources = [Encoded(quote!(context.key_cell())), Ready(quote!(partitions))];
            ("Partitioner", returning(function, sources, &quote!(context, partitions)))
        }
    };
    let variant = format_ident!("{variant}");
    quote!(__weir::Function::#variant(#closure))
}

fn value() -> Source {
    Encoded(quote!(context.value_cell()))
}

/// Lends or moves `variable`, as that ordinary parameter wants it.
fn pass(function: &Function, data: usize, variable: &TokenStream) -> Source {
    let lend = function.data().nth(data).and_then(lend);
    Ready(quote!(#lend #variable))
}

fn accumulator(function: &Function) -> Result<&Type> {
    let problem =
        "the first parameter must be the accumulator: `&mut T`, or a `T` to return changed";
    match function.data().next() {
        None => Err(Error::new(function.ident.span(), problem)),
        Some(Type::Reference(shared)) if shared.mutability.is_none() => {
            Err(Error::new(shared.span(), problem))
        }
        Some(accumulator) => Ok(accumulator),
    }
}

/// Its `call` is a `Result` of the next accumulator, if there is one.
fn update(function: &Function, state: &Type, operand: Source) -> Result<Invocation> {
    let in_place = matches!(accumulator(function)?, Type::Reference(_));
    let variable = quote!(accumulator);
    let Invocation { setup, call } = function.invoke([pass(function, 0, &variable), operand]);
    let next = match in_place {
        true => quote_spanned!(function.returns=> __weir::Verdict::apply(#call, #variable)),
        false => quote_spanned!(function.returns=> ::std::option::Option::<#state>::from(#call)),
    };
    Ok(Invocation { setup, call: quote!(::weir::Result::Ok(#next)) })
}

/// A closure that lends `each` the update for a row. A value taken as `&T` is decoded only once.
fn adder(function: &Function, state: &Type) -> Result<TokenStream> {
    let (read, operand) = match function.data().nth(1).and_then(decoded_and_shared) {
        Some(ty) => {
            let (context, value) = (quote!(context), quote!(value));
            (
                quote_spanned!(ty.span()=> let #value: #ty = #context.value_cell().decode()?;),
                Ready(quote!(&#value)),
            )
        }
        None => (TokenStream::new(), value()),
    };
    let Invocation { setup, call } = update(function, state, operand)?;
    let body = quote!({ #read each(&|context, mut accumulator| #call) });
    Ok(closure(&setup, &quote!(context, each), &body))
}

/// A closure that returns what the function returns.
fn returning(
    function: &Function,
    sources: impl IntoIterator<Item = Source>,
    parameters: &TokenStream,
) -> TokenStream {
    let Invocation { setup, call } = function.invoke(sources);
    closure(&setup, parameters, &quote!(::weir::Result::Ok(#call)))
}

/// A closure that encodes what the function returns.
fn encoding(
    function: &Function,
    sources: impl IntoIterator<Item = Source>,
    parameters: &TokenStream,
) -> TokenStream {
    let Invocation { setup, call } = function.invoke(sources);
    let (encoding, out) = (quote!(encoding), quote!(out));
    let body = quote_spanned!(function.returns=> #encoding.encode(&#call, #out));
    closure(&setup, &quote!(#parameters, #encoding, #out), &body)
}

fn closure(setup: &TokenStream, parameters: &TokenStream, body: &TokenStream) -> TokenStream {
    quote!({ #setup Box::new(move |#parameters| #body) })
}

fn optional(value: Option<TokenStream>) -> TokenStream {
    match value {
        Some(value) => quote!(::std::option::Option::Some(#value)),
        None => quote!(::std::option::Option::None),
    }
}
