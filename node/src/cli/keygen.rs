//! The `keygen` command.

use std::io::{self, Write};
use std::path::Path;

use airside_remote::Secret;

use super::exit::{CliError, print_line};

pub(super) fn keygen(output: Option<&Path>) -> Result<(), CliError> {
    let secret = Secret::generate().map_err(CliError::failed)?.reveal();
    let Some(path) = output else {
        print_line(secret);
        return Ok(());
    };
    match create(path, &secret) {
        Ok(()) => print_line(format_args!("wrote a new secret to {}", path.display())),
        Err(_) if path.is_file() => {
            print_line(format_args!("kept the secret in {}", path.display()))
        }
        Err(error) => {
            return Err(CliError::failed(format_args!("cannot write {}: {error}", path.display())));
        }
    }
    Ok(())
}

/// Writes `secret` to a new file that only its owner can read. The file appears complete or not at
/// all, and an existing file is never replaced.
fn create(path: &Path, secret: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{secret}")?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}
