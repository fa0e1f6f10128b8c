//! The calls that a running function makes to weir, which native tests replace.

use crate::wit::state::{Found, Page, Span, Writes};
use crate::wit::{self, Column};

pub trait Host {
    fn fetch(&self, input: u32, name: &str) -> Option<Column>;
    fn get(&self, store: u32, keys: &Column) -> Found;
    fn scan(&self, store: u32, span: &Span, unsent: &Writes) -> Page;
}

pub struct Weir;

impl Host for Weir {
    fn fetch(&self, input: u32, name: &str) -> Option<Column> {
        wit::host::fetch(input, name)
    }

    fn get(&self, store: u32, keys: &Column) -> Found {
        wit::state::get(store, keys)
    }

    fn scan(&self, store: u32, span: &Span, unsent: &Writes) -> Page {
        wit::state::scan(store, span, unsent)
    }
}
