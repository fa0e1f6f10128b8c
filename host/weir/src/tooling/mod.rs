//! What plugin authors use before a pipeline meets Kafka.

pub mod build;
pub mod dev;
pub mod new;
