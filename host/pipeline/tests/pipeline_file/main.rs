//! Pipeline files in, topologies and diagnostics out.

mod deployments;
mod expressions;
mod generated;
mod invariants;
mod keys;
mod layout;
mod ledgers;
mod lowering;
mod manual;
mod mistakes;
mod order;
mod patterns;
mod plugins;
mod refusals;
mod registry;
mod saved_files;
mod settings;
mod shipping;
mod stored_names;
mod support;
mod variables;
