//! Reading a PostgreSQL URL, as managed databases hand them out.
//!
//! tokio-postgres reads most of a URL, but not the parameters that say how to check certificates.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::{TlsSettings, Verification};

const DEFAULT_PORT: u16 = 5432;
/// Parameters that only other clients or poolers read.
const IGNORED: [&str; 5] = ["pgbouncer", "supa", "pool_mode", "connection_limit", "gssencmode"];
const MALFORMED: &str = "is not a URL such as postgres://USER:PASSWORD@HOST:PORT/DATABASE; in a \
    password, write ? as %3F and % as %25";

/// The settings in a URL. `Display` shows only the hosts, the ports and the database.
#[derive(Clone)]
pub(in crate::store) struct PostgresUrl {
    pub(super) config: Config,
    pub(super) tls: TlsSettings,
}

impl PostgresUrl {
    /// Reads what follows `postgres:`. An error repeats no part that could be from a password.
    pub(in crate::store) fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("must be in quotes, because // begins a comment".into());
        }
        let text = text.strip_prefix("//").ok_or(MALFORMED)?;
        let (address, query) = text.split_once('?').unwrap_or((text, ""));
        // A password often has an `@` that was not escaped, and a host never has one.
        let address = match address.rsplit_once('@') {
            Some((credentials, host)) => format!("{}@{host}", credentials.replace('@', "%40")),
            None => address.to_owned(),
        };

        let mut tls = TlsSettings::default();
        let mut ssl_mode = std::env::var("PGSSLMODE").unwrap_or("prefer".to_owned());
        let mut others = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or(MALFORMED)?;
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "sslmode" => ssl_mode = value,
                "ssl" if value == "true" => ssl_mode = "require".to_owned(),
                "schema" if value == "public" => {}
                "sslrootcert" if value == "system" => tls.verification = Verification::ChainAndName,
                "sslrootcert" => tls.authorities = Some(PathBuf::from(value)),
                "sslcert" => tls.certificate = Some(PathBuf::from(value)),
                "sslkey" => tls.key = Some(PathBuf::from(value)),
                _ if IGNORED.contains(&name) => {}
                _ => others.push(check_parameter(name, &parameter.replace('@', "%40"))?),
            }
        }
        let url = format!("postgres://{address}?{}", others.join("&"));
        let mut config: Config = url.parse().map_err(|_| MALFORMED)?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("names no host".into());
        }
        // The name is shown, and a mistyped `?` would make a password a part of it.
        if config.get_dbname().is_some_and(|name| name.contains('=')) {
            return Err("needs a ? between the database and its parameters".into());
        }
        config.ssl_mode(apply_ssl_mode(&ssl_mode, &mut tls)?);
        if config.get_application_name().is_none() {
            config.application_name("airside");
        }
        if config.get_password().is_none()
            && let Ok(password) = std::env::var("PGPASSWORD")
        {
            config.password(password);
        }
        Ok(Self { config, tls })
    }
}

/// Returns `parameter` if tokio-postgres can read it.
fn check_parameter(name: &str, parameter: &str) -> Result<String, String> {
    if format!("postgres://?{parameter}").parse::<Config>().is_ok() {
        return Ok(parameter.to_owned());
    }
    // After a password with a `?` in it, the rest of the password and the host follow.
    let is_plain_name = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    if is_plain_name && !parameter.contains("%40") {
        return Err(format!("has the parameter {name}, which is unknown or has a wrong value"));
    }
    Err(MALFORMED.into())
}

/// As in libpq, the modes below `verify-ca` check the chain only if the URL names the authorities.
fn apply_ssl_mode(mode: &str, tls: &mut TlsSettings) -> Result<SslMode, String> {
    let (ssl_mode, verification) = match mode {
        "disable" => return Ok(SslMode::Disable),
        "allow" | "prefer" if tls.authorities.is_none() => (SslMode::Prefer, Verification::None),
        "require" if tls.authorities.is_none() => (SslMode::Require, Verification::None),
        "verify-ca" if tls.authorities.is_none() && tls.verification == Verification::None => {
            return Err("needs sslrootcert with verify-ca, or else verify-full".into());
        }
        "allow" | "prefer" | "require" | "verify-ca" => (SslMode::Require, Verification::Chain),
        "verify-full" => (SslMode::Require, Verification::ChainAndName),
        _ => {
            return Err(
                "needs an sslmode of disable, prefer, require, verify-ca or verify-full".into()
            );
        }
    };
    tls.verification = tls.verification.max(verification);
    Ok(if tls.verification == Verification::None { ssl_mode } else { SslMode::Require })
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let mut hosts = Vec::new();
        for (index, host) in self.config.get_hosts().iter().enumerate() {
            let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            hosts.push(match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            });
        }
        write!(f, "postgres://{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_read_however_it_is_escaped_and_is_never_shown() {
        for (url, password) in [
            ("//app:hunter2@db:5432/shop", "hunter2"),
            ("//app:hun%40ter%3F2@db/shop?pgbouncer=true", "hun@ter?2"),
            ("//app:hun@ter/2#@db/shop?application_name=a@b", "hun@ter/2#"),
            ("//db/shop?user=app@server&password=hunter2&channel_binding=require", "hunter2"),
        ] {
            let url = PostgresUrl::parse(url).unwrap();
            assert_eq!(url.config.get_password(), Some(password.as_bytes()));
            assert_eq!(url.to_string(), "postgres://db:5432/shop");
        }
    }

    #[test]
    fn an_error_names_the_cause_and_no_part_of_the_password() {
        for (url, cause) in [
            ("//app:hun?ter@db/shop", "%3F"),
            ("//app:12?hunter=2@db/shop", "%3F"),
            ("//app:hunter2@db:port/shop", "is not a URL"),
            ("//app:hunter2@db/shop?ssl_mode=require", "ssl_mode"),
            ("//app:hunter2@db/shop?sslmode=full", "verify-full"),
            ("//db/shop&password=hunter2", "needs a ?"),
            ("//db/shop?sslmode=verify-ca", "needs sslrootcert"),
            ("", "in quotes"),
            ("//app:hunter2@", "names no host"),
        ] {
            let error = PostgresUrl::parse(url).err().unwrap();
            assert!(error.contains(cause) && !error.contains("hun"), "{url}: {error}");
        }
    }

    #[test]
    fn the_ssl_modes_mean_what_they_do_in_libpq() {
        for (query, mode, verification) in [
            ("", SslMode::Prefer, Verification::None),
            ("ssl=true&schema=public", SslMode::Require, Verification::None),
            ("sslmode=disable", SslMode::Disable, Verification::None),
            ("sslmode=require", SslMode::Require, Verification::None),
            ("sslmode=require&sslrootcert=ca.pem", SslMode::Require, Verification::Chain),
            ("sslmode=verify-ca&sslrootcert=ca.pem", SslMode::Require, Verification::Chain),
            ("sslmode=verify-full", SslMode::Require, Verification::ChainAndName),
            ("sslrootcert=system", SslMode::Require, Verification::ChainAndName),
        ] {
            let url = PostgresUrl::parse(&format!("//db/shop?{query}")).unwrap();
            assert_eq!((url.config.get_ssl_mode(), url.tls.verification), (mode, verification));
        }
    }
}
