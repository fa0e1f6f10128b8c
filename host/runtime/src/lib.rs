//! Runs an application on Kafka. It knows Kafka only as the traits of [`weir_kafka`], and local
//! state only as the engine's `Store`, so the same code runs in the simulation.
//!
//! Kafka's group tells which workers are alive, and its leader gives them tasks in `APP.assignment`.
//! Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `instance` | The life of a process: joins the group, and starts and stops all threads |
//! | `diff`, `transfer` | `weir diff`, and `weir state export` and `import` |
//! | `rollout` | The steps of a deployment, in commands and in instances |
//! | `rebuild` | Computes state from history for a deployment, beside the running tasks |
//! | `second_run` | Reads a consistent cut of the application, and runs the engine on from it |
//! | `worker`, `standby`, `global` | The threads that run tasks, keep copies warm, and keep global tables |
//! | `assignor` | The thread that follows the assignment, and writes it on the leader |
//! | `task` | An open task: its lifecycle, its inputs and its commits |
//! | `survey`, `routing` | The threads that keep the order of time, and find where keys lie |
//! | `restore` | Brings a task's state and position up to date, from a peer or its changelogs |
//! | `state` | Local stores: their directories, their checkpoints, and who may write to them |
//! | `query` | What queries may read, and when |
//! | `telemetry` | Metrics, status and taps |
//! | `task_record`, `roster` | What tasks and instances tell each other through Kafka |
//! | `assignment` | Who runs each task and who stands by, and the function that decides it |
//! | `deployment` | One version of the application, and which one is current |
//! | `deployment_log` | The records of `APP.deployments`, and the history that they amount to |
//! | `topics`, `reset` | The application's own topics: making, checking, reading and deleting them |
//! | `settings`, `budget` | What is fixed while an instance stays in its group |
//! | `sys`, `error` | Clock, threads, locks and cancellation, and how work fails |

#![warn(missing_docs)]

pub mod assignment;
pub mod deployment;
pub mod deployment_log;
pub mod diff;
pub mod instance;
pub mod query;
pub mod reset;
pub mod rollout;
pub mod roster;
pub mod state;
pub mod sys;
pub mod task_record;
pub mod telemetry;
pub mod topics;
pub mod transfer;

mod assignor;
mod budget;
mod error;
mod global;
mod rebuild;
mod restore;
mod routing;
mod second_run;
mod settings;
mod standby;
mod survey;
mod task;
mod worker;

#[cfg(test)]
mod simulation;

pub use self::error::RuntimeError;
pub use self::second_run::Scratch;
