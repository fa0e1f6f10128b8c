//! Pipeline files in, topologies and diagnostics out.

mod generated;
mod invariants;
mod keys;
mod layout;
mod lowering;
mod manual;
mod mistakes;
mod plugins;
mod saved_files;
mod settings;
mod support;
mod variables;
