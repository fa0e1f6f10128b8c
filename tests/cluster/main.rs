//! `weir run` against a real broker, with real plugins.

mod app;
mod copies;
mod errors;
mod group;
mod offsets;
mod queries;
mod records;
mod reset;
mod scaling;
mod shop;
mod standbys;
mod state;
mod topics;
