//! The text that names a store, and opening the store that it names.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

#[cfg(feature = "postgres")]
use super::postgres::{PostgresStore, PostgresUrl};
use super::sqlite::SqliteStore;
use super::{OpenStore, Store, StoreError};

/// Where a store is. Neither `Display` nor `Debug` shows a password.
#[derive(Clone)]
pub struct StoreLocation(Location);

#[derive(Clone)]
enum Location {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<PostgresUrl>),
}

/// What to do about a store that does not exist yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Create,
    Fail,
}

impl StoreLocation {
    pub(crate) fn sqlite(path: PathBuf) -> Self {
        Self(Location::Sqlite(path))
    }

    /// Opens the store, and creates it if it does not exist.
    pub async fn open(&self) -> Result<OpenStore, StoreError> {
        self.open_store(IfMissing::Create).await.map(OpenStore)
    }

    pub(crate) async fn open_store(
        &self,
        if_missing: IfMissing,
    ) -> Result<Arc<dyn Store>, StoreError> {
        Ok(match &self.0 {
            Location::Sqlite(path) => Arc::new(SqliteStore::open(path.clone(), if_missing).await?),
            #[cfg(feature = "postgres")]
            Location::Postgres(url) => Arc::new(PostgresStore::open(url, if_missing).await?),
        })
    }
}

/// An error never repeats the text, because that may have a password.
impl FromStr for StoreLocation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // An env file that a container runtime reads keeps its quotes and carriage returns.
        let text = text.trim().trim_matches(['"', '\'']);
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "sqlite" => {
                let path = rest.strip_prefix("//").unwrap_or(rest);
                if path.is_empty() || path.contains(":memory:") || path.contains('?') {
                    return Err(
                        "sqlite: must be followed by the path of a file, and no options".into()
                    );
                }
                if path.starts_with("~/") {
                    return Err(
                        "no shell has expanded the ~ after sqlite:, so write the whole path".into(),
                    );
                }
                Ok(Self::sqlite(path.into()))
            }
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => {
                Ok(Self(Location::Postgres(Box::new(PostgresUrl::parse(rest)?))))
            }
            #[cfg(not(feature = "postgres"))]
            "postgres" | "postgresql" => {
                Err("needs a program that is built with the postgres feature of airside".into())
            }
            _ => Err("must be sqlite:PATH, or postgres://USER:PASSWORD@HOST:PORT/DATABASE".into()),
        }
    }
}

impl fmt::Display for StoreLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            #[cfg(feature = "postgres")]
            Location::Postgres(url) => url.fmt(f),
        }
    }
}

impl fmt::Debug for StoreLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreLocation").field(&self.to_string()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sqlite_path_is_read_as_people_write_it() {
        for (text, path) in [
            ("sqlite:a.db", "a.db"),
            ("sqlite:./my data/a.db", "./my data/a.db"),
            ("sqlite:///var/a.db", "/var/a.db"),
            ("sqlite://a.db", "a.db"),
            (" \"SQLite:/var/a.db\"\r\n", "/var/a.db"),
            (r"sqlite:C:\data\a.db", r"C:\data\a.db"),
        ] {
            assert_eq!(
                text.parse::<StoreLocation>().unwrap().to_string(),
                format!("sqlite:{path}")
            );
        }
    }

    #[test]
    fn any_other_text_is_refused_without_being_repeated() {
        for text in [
            "hunter2.db",
            "sqlite:",
            "sqlite::memory:",
            "sqlite:~/a.db",
            "sqlite:a?key=hunter2",
            "mysql://u:hunter2@h",
        ] {
            let error = text.parse::<StoreLocation>().unwrap_err();
            assert!(error.contains("sqlite:") && !error.contains("hunter2"), "{error}");
        }
    }
}
