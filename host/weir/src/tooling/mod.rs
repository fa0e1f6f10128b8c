//! What plugin authors use before a pipeline meets Kafka.

pub mod build;
pub mod new;
