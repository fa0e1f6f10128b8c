//! `weir run` against a real broker, with real plugins.

mod app;
mod clusters;
mod copies;
mod debezium;
mod deploy;
mod errors;
mod group;
mod keys;
mod memory;
mod mistakes;
mod observing;
mod odd_records;
mod offsets;
mod patterns;
mod queries;
mod records;
mod registry;
mod reset;
mod scaling;
mod secured;
mod shop;
mod standbys;
mod state;
mod time;
mod topics;
mod unregistered;
