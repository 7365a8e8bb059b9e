//! A PostgreSQL URL and the `PG*` variables, read as libpq reads them.
//!
//! No error quotes the URL: a stray character can put part of a password anywhere in it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::{env, fmt};

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;
use toolrack_core::{Result, Secret};
use url::Url;

use super::tls::Tls;
use crate::database::unavailable;
use crate::store::invalid_url;

/// Each with the variable that stands in for it. Any other is refused, as a misspelt `sslmode`
/// must be.
const PARAMETERS: [(&str, &str); 13] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("options", "PGOPTIONS"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("user", "PGUSER"),
];

/// Variables that can ask libpq for a check that we lack, each with the values that ask for none.
const UNSUPPORTED: [(&str, &[&str]); 8] = [
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGREQUIRESSL", &["0"]),
    ("PGSERVICE", &[]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

#[derive(Clone)]
pub(super) struct Address {
    parameters: BTreeMap<String, Secret>,
    shown: String,
}

impl Address {
    pub(super) fn new(text: &Secret) -> Result<Self> {
        let malformed = || {
            invalid_url(
                "is not of the form `postgres://USER:PASSWORD@HOST:PORT/DATABASE`; \
                 percent-encode any `/`, `?`, `#`, `@` or `%` in the password",
            )
        };
        let url = Url::parse(text.expose().trim()).ok();
        let url = url.filter(|url| url.fragment().is_none() && !url.path().contains('@'));
        let url = url.ok_or_else(malformed)?;
        let host = url.host_str().unwrap_or_default();
        let port = url
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();

        let mut parameters = BTreeMap::new();
        for (name, value) in [
            ("user", url.username()),
            ("password", url.password().unwrap_or_default()),
            ("host", host.trim_matches(['[', ']'])),
            ("port", port.trim_start_matches(':')),
            ("dbname", url.path().trim_start_matches('/')),
        ] {
            let value = percent_decode_str(value).decode_utf8();
            let value = value.map_err(|_| malformed())?;
            if !value.is_empty() {
                parameters.insert(name.to_owned(), Secret::from(&*value));
            }
        }
        for (name, value) in url.query_pairs() {
            let known = PARAMETERS.map(|(name, _)| name);
            if !known.contains(&&*name) {
                let known = known.join(", ");
                return Err(invalid_url(format!("has a parameter other than {known}")));
            }
            if let Some(expected) = unmet(&name, &value) {
                return Err(invalid_url(format!(
                    "has a `{name}` that is not {expected}"
                )));
            }
            parameters.insert(name.into_owned(), Secret::from(&*value));
        }
        let shown = format!("postgres://{host}{port}{}", url.path());
        Ok(Self { parameters, shown })
    }

    /// Where and how to connect now. It reads files, so it blocks.
    pub(super) fn resolve(mut self) -> Result<(Config, Tls)> {
        self.add_variables()?;
        let get = |name: &str| self.parameters.get(name).map(Secret::expose);
        let port = get("port")
            .and_then(|port| port.parse().ok())
            .unwrap_or(5432);
        let host = get("host").filter(|host| !host.is_empty());
        let host = host
            .or(get("hostaddr"))
            .unwrap_or_else(|| default_host(port));

        let mut config = Config::new();
        config.host(host).port(port);
        config.application_name(get("application_name").unwrap_or("toolrack"));
        for (name, value) in &self.parameters {
            match (name.as_str(), value.expose()) {
                ("user", user) => config.user(user),
                ("password", password) => config.password(password),
                ("dbname", name) => config.dbname(name),
                ("options", options) => config.options(options),
                ("hostaddr", text) if let Ok(address) = text.parse() => config.hostaddr(address),
                ("channel_binding", "require") => config.channel_binding(ChannelBinding::Require),
                ("channel_binding", "disable") => config.channel_binding(ChannelBinding::Disable),
                _ => continue,
            };
        }

        let tls = match get("hostaddr") {
            None if host.starts_with('/') => Tls::off(),
            address => Tls::new(get, is_loopback(host) && address.is_none_or(is_loopback)),
        }?;
        config.ssl_mode(tls.mode);
        Ok((config, tls))
    }

    fn add_variables(&mut self) -> Result<()> {
        let read = |name| {
            let value = env::var_os(name).filter(|value| !value.is_empty())?;
            Some(value.to_string_lossy().into_owned())
        };
        for (variable, harmless) in UNSUPPORTED {
            if read(variable).is_some_and(|value| !harmless.contains(&&*value)) {
                return Err(unavailable(format!(
                    "{variable} is set, and toolrack cannot do what it asks; unset it for toolrack"
                )));
            }
        }
        for (name, variable) in PARAMETERS {
            if let Some(value) = read(variable).filter(|_| !self.parameters.contains_key(name)) {
                if let Some(expected) = unmet(name, &value) {
                    return Err(unavailable(format!("{variable} is not {expected}")));
                }
                self.parameters.insert(name.to_owned(), value.into());
            }
        }
        Ok(())
    }
}

/// What the parameter `name` must be, if `value` is not that.
fn unmet(name: &str, value: &str) -> Option<&'static str> {
    match (name, value) {
        ("port", _) if value.parse::<u16>().is_err() => Some("a port number"),
        ("hostaddr", _) if value.parse::<IpAddr>().is_err() => Some("an IP address"),
        ("sslmode" | "channel_binding", "disable" | "prefer" | "require")
        | ("sslmode", "allow" | "verify-ca" | "verify-full") => None,
        ("sslmode", _) => Some("disable, allow, prefer, require, verify-ca or verify-full"),
        ("channel_binding", _) => Some("disable, prefer or require"),
        _ => None,
    }
}

fn default_host(port: u16) -> &'static str {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    let folders = ["/var/run/postgresql", "/tmp"];
    folders.into_iter().find(has_socket).unwrap_or("localhost")
}

fn is_loopback(host: &str) -> bool {
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.eq_ignore_ascii_case("localhost"),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
