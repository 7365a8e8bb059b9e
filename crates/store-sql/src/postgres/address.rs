//! A PostgreSQL URL, checked without quoting it: a stray character can put part of a password
//! anywhere in it.

use std::net::IpAddr;
use std::{env, fmt};

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use toolrack_core::{Result, Secret};
use url::Url;

use crate::database::unavailable;
use crate::store::invalid_url;

/// sqlx would log any other with its value, and go on. A misspelt `sslmode` must not do that.
const PARAMETERS: [&str; 12] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

const SSL_MODES: &str = "disable, allow, prefer, require, verify-ca or verify-full";

pub(super) struct Address {
    url: Secret,
    shown: String,
}

impl Address {
    pub(super) fn new(text: &Secret) -> Result<Self> {
        let url = parse(text)?;
        for (name, value) in url.query_pairs() {
            let expected = match &*name {
                "port" if value.parse::<u16>().is_err() => "a port number",
                "hostaddr" if value.parse::<IpAddr>().is_err() => "an IP address",
                "sslmode" if value.parse::<PgSslMode>().is_err() => SSL_MODES,
                name if PARAMETERS.contains(&name) => continue,
                _ => {
                    let known = PARAMETERS.join(", ");
                    return Err(invalid_url(format!("has a parameter other than {known}")));
                }
            };
            return Err(invalid_url(format!(
                "has a `{name}` that is not {expected}"
            )));
        }

        let host = url.host_str().unwrap_or_default();
        let port = url
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        Ok(Self {
            shown: format!("postgres://{host}{port}{}", url.path()),
            url: text.clone(),
        })
    }

    /// Made for each connection, so that renewed certificates are read.
    pub(super) fn options(&self) -> Result<PgConnectOptions> {
        let mut url = parse(&self.url)?;
        let has = |wanted| url.query_pairs().any(|(name, _)| name == wanted);
        let names_a_root = has("sslrootcert") || env::var_os("PGSSLROOTCERT").is_some();
        let mode = env::var("PGSSLMODE")
            .ok()
            .filter(|mode| !mode.is_empty() && !has("sslmode"));
        if mode.is_some_and(|mode| mode.parse::<PgSslMode>().is_err()) {
            // sqlx would fall back to `prefer`.
            return Err(unavailable(format!("PGSSLMODE is not {SSL_MODES}")));
        }
        if url.password().is_none() && !has("password") {
            // With none at all sqlx reads `.pgpass`, and logs its malformed lines whole.
            let password = env::var("PGPASSWORD").unwrap_or_default();
            url.query_pairs_mut().append_pair("password", &password);
        }

        let mut options = PgConnectOptions::from_url(&url)
            .map_err(|_| unavailable("its URL has a `%` escape that is not UTF-8"))?;
        if options.get_application_name().is_none() {
            options = options.application_name("toolrack");
        }
        // In these two cases sqlx is laxer than libpq, whose meaning operators expect.
        let mode = match options.get_ssl_mode() {
            PgSslMode::Allow => PgSslMode::Prefer,
            PgSslMode::Require if names_a_root => PgSslMode::VerifyCa,
            mode => mode,
        };
        Ok(options.ssl_mode(mode).disable_statement_logging())
    }
}

fn parse(text: &Secret) -> Result<Url> {
    let url = Url::parse(text.expose().trim()).ok();
    let url = url.filter(|url| url.fragment().is_none() && !url.path().contains('@'));
    url.ok_or_else(|| {
        invalid_url(
            "is not of the form `postgres://USER:PASSWORD@HOST:PORT/DATABASE`; \
             percent-encode any `/`, `?`, `#`, `@` or `%` in the password",
        )
    })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
