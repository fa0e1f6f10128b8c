//! The error that reaches a user.

/// Why a command or a library call failed. Its text is what the `weir` command would print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pipeline or the usage is wrong, and trying again will not help. The text is a
    /// finished report that starts with `error:`.
    #[error("{0}")]
    Invalid(String),
    /// Something failed while running.
    #[error("error: {0:#}")]
    Failed(anyhow::Error),
}

impl Error {
    /// Makes a finished report of a reason why the pipeline or the usage is wrong.
    pub fn invalid(reason: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("error: {reason}"))
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}
