//! `weir run` against a real broker, with real plugins.

mod app;
mod errors;
mod group;
mod offsets;
mod queries;
mod records;
mod reset;
mod shop;
mod state;
mod topics;
