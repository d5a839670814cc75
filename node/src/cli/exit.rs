//! How a command ends, and what it prints.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use airside_core::ConfigError;

use crate::error::StartError;

/// Why a command failed.
pub(super) enum CliError {
    /// The config or a flag is wrong. It exits 2, as clap does.
    Usage(String),
    /// It exits 1.
    Failed(String),
}

impl CliError {
    pub(super) fn failed(why: impl Display) -> Self {
        Self::Failed(why.to_string())
    }

    pub(super) fn report(self) -> ExitCode {
        let (code, why) = match self {
            Self::Usage(why) => (2, why),
            Self::Failed(why) => (1, why),
        };
        let _ = writeln!(std::io::stderr(), "error: {why}");
        ExitCode::from(code)
    }
}

impl From<ConfigError> for CliError {
    fn from(error: ConfigError) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<StartError> for CliError {
    fn from(error: StartError) -> Self {
        if error.is_config() { Self::Usage(error.to_string()) } else { Self::failed(error) }
    }
}

/// Prints a line. A reader that has gone, such as `head`, is no error.
pub(super) fn print_line(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
