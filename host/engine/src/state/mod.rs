//! A task's stores, and the layouts of their keys and values.

pub(crate) mod entry_key;
pub(crate) mod join_window;
pub(crate) mod origins;
mod overlay;
mod slots;
pub(crate) mod table;
pub(crate) mod windows;

pub(crate) use overlay::{AsOf, Entries, Overlay};
