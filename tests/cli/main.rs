//! The commands that need no broker, through the real binary.

mod archive;
mod cases;
mod cookbook;
mod debezium;
mod dev;
mod event_files;
mod examples;
mod expressions;
mod help;
mod js;
mod keys;
mod late;
mod limits;
mod member_names;
mod patterns;
mod project;
mod python;
mod readme;
mod record_types;
mod run;
mod schemas;
mod starter;
mod state;
mod timestamps;
mod tutorial;
mod unregistered;
