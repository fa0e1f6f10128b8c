//! A task's stores, and the layouts of their keys and values.

mod overlay;
mod slots;
mod stored;
pub(crate) mod table;
pub(crate) mod windows;

pub(crate) use overlay::{AsOf, Overlay};
pub(crate) use stored::Stored;
