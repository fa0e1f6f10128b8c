//! The `#[weir::plugin]` attribute.

mod expand;
mod role;
mod signature;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;

/// Makes a plugin of the marked functions in a module. A crate has one such module.
///
/// | Attribute | Parameters | Returns |
/// |---|---|---|
/// | `#[filter]` | value | `bool` |
/// | `#[map_values]` | value | the new value |
/// | `#[map]` | value | a `Record` or `(key, value)` |
/// | `#[flat_map]` | value | any number of those |
/// | `#[branch]` | value | a port's name, or `None` |
/// | `#[key]` | value | the key, or `None` |
/// | `#[timestamp]` | value | `i64` |
/// | `#[partitioner]` | key, partition count | `u32` |
/// | `#[joiner]` | left, right | the joined value |
/// | `#[aggregator]`, `#[reducer]` | `&mut` accumulator, value | nothing, or `Retain` |
/// | `#[processor]` | value | nothing |
///
/// Other functions complete one of those, which they name:
///
/// | Attribute | Parameters | Returns |
/// |---|---|---|
/// | `#[initial(NAME)]` | | the accumulator; by default `Default::default()` |
/// | `#[subtract(NAME)]` | `&mut` accumulator, value | nothing, or `Retain` |
/// | `#[merge(NAME)]` | `&mut` accumulator, another | nothing, or `Retain` |
/// | `#[finish(NAME)]` | `&` accumulator | the result |
/// | `#[migrate(NAME)]` | stored version, stored value, store's name | the value in today's form |
/// | `#[timer(NAME)]` | the timer's name | nothing |
/// | `#[schedule(NAME, every = "10s")]` | | nothing |
///
/// Any of them may return a `Result`, leave out its last parameters, and take `&Settings`,
/// `&Context` and `Key<T>`. Those of a processor may also take `&Processor`, `Store<K, V>` and
/// `Table<K, V>`.
///
/// The module sees all of its parent's names, and the parent sees its marked functions.
#[proc_macro_attribute]
pub fn plugin(arguments: TokenStream, module: TokenStream) -> TokenStream {
    expand::plugin(arguments.into(), module.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
