//! How a command ends, and what it prints.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use airside_core::ConfigError;

use crate::error::StartError;

/// Why a command failed.
pub(super) enum CliError {
    /// The config or a flag is wrong. The exit code is 2, as for clap's own errors.
    Usage(String),
    /// Any other failure. The exit code is 1.
    Failed(String),
}

impl CliError {
    pub(super) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// Prints the error, and returns its exit code.
    pub(super) fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::Usage(message) => (2, message),
            Self::Failed(message) => (1, message),
        };
        let _ = writeln!(std::io::stderr(), "error: {message}");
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

/// Prints a line. Unlike `println!`, it does not panic if the reader, such as `head`, has exited.
///
/// JSON leaves the C1 control characters as they are, but a terminal obeys them, so they are escaped.
pub(super) fn print_line(line: impl Display) {
    let mut escaped = String::new();
    for character in line.to_string().chars() {
        match character {
            '\u{80}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    let _ = writeln!(std::io::stdout(), "{escaped}");
}
