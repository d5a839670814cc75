//! Why a node could not start, or did not leave cleanly.

use airside_cluster::JoinError;
use airside_core::ConfigError;
use airside_remote::ListenError;

/// A node could not start. The message says why, and what to change.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct StartError {
    message: String,
    is_config: bool,
}

impl StartError {
    /// Returns `true` if the config or the program is wrong, so that a retry cannot help. Returns
    /// `false` if the cause is in the environment, such as a port that is in use.
    pub fn is_config(&self) -> bool {
        self.is_config
    }

    pub(crate) fn invalid_config(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_config: true }
    }

    pub(crate) fn environment(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_config: false }
    }

    pub(crate) fn from_join_error(error: JoinError) -> Self {
        match error {
            JoinError::Listen(ListenError::Settings(_))
            | JoinError::Spawn(_)
            | JoinError::NoDataDir(_) => Self::invalid_config(error),
            _ => Self::environment(error),
        }
    }
}

impl From<ConfigError> for StartError {
    fn from(error: ConfigError) -> Self {
        Self::invalid_config(error)
    }
}

/// A node has left, but some of its actors had not stopped by the deadline.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the node has left, but aborted {} actors: {:?}",
    self.0.len(),
    &self.0[..self.0.len().min(20)]
)]
pub struct LeaveError(pub(crate) Vec<String>);

impl LeaveError {
    /// The paths of the actors that were aborted.
    pub fn aborted(&self) -> &[String] {
        &self.0
    }
}
