//! The functions that expressions can call.

pub(crate) mod call;
mod convert;
mod hash;
mod list;
mod math;
pub(crate) mod pattern;
mod text;
pub(crate) mod time;

pub(crate) fn all() -> impl Iterator<Item = &'static call::Function> {
    [
        convert::FUNCTIONS,
        text::FUNCTIONS,
        pattern::FUNCTIONS,
        list::FUNCTIONS,
        math::FUNCTIONS,
        hash::FUNCTIONS,
        time::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}
