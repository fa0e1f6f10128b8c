//! Tasks that move from one deployment to the next.

mod code;
mod fleet;
mod graphs;
mod migration;
mod unnoticed;
