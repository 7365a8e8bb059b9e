//! The `VAULT_` variables, with the meanings and precedence that Vault's own client gives them.
//!
//! An error names the variable, and quotes no value but a path.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use toolrack_core::{Result, Secret, text};
use toolrack_net::Options;
use url::{Host, Url};

use crate::builder::invalid;

const NAMES: [&str; 16] = [
    "VAULT_ADDR",
    "VAULT_AGENT_ADDR",
    "VAULT_CACERT",
    "VAULT_CACERT_BYTES",
    "VAULT_CAPATH",
    "VAULT_CLIENT_CERT",
    "VAULT_CLIENT_KEY",
    "VAULT_CLIENT_TIMEOUT",
    "VAULT_DISABLE_REDIRECTS",
    "VAULT_HEADERS",
    "VAULT_HTTP_PROXY",
    "VAULT_MAX_RETRIES",
    "VAULT_NAMESPACE",
    "VAULT_PROXY_ADDR",
    "VAULT_TLS_SERVER_NAME",
    "VAULT_TOKEN",
];

/// The variables that are set and not blank.
#[derive(Debug, Clone)]
pub(crate) struct Environment(HashMap<&'static str, Secret>);

impl Environment {
    pub(crate) fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let read = |name| {
            let value = variable(name).filter(|value| !value.trim().is_empty())?;
            Some((name, value.trim().into()))
        };
        Self(NAMES.into_iter().filter_map(read).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(Secret::expose)
    }

    pub(crate) fn address(&self) -> Option<&str> {
        self.get("VAULT_AGENT_ADDR").or(self.get("VAULT_ADDR"))
    }

    pub(crate) fn max_retries(&self) -> Result<Option<u32>> {
        self.parse("VAULT_MAX_RETRIES", "a whole number", |text| {
            text.parse().ok()
        })
    }

    pub(crate) fn timeout(&self) -> Result<Option<Duration>> {
        let timeout = self.parse("VAULT_CLIENT_TIMEOUT", "seconds, or like `30s`", |text| {
            let seconds = text.parse().map(Duration::from_secs);
            seconds.or_else(|_| humantime::parse_duration(text)).ok()
        })?;
        // Zero asks for no limit, and every request has one.
        Ok(timeout.filter(|timeout| !timeout.is_zero()))
    }

    pub(crate) fn follows_redirects(&self) -> Result<bool> {
        let disabled =
            self.parse(
                "VAULT_DISABLE_REDIRECTS",
                "`true` or `false`",
                |text| match &*text.to_ascii_lowercase() {
                    "1" | "t" | "true" => Some(true),
                    "0" | "f" | "false" => Some(false),
                    _ => None,
                },
            )?;
        Ok(disabled != Some(true))
    }

    pub(crate) fn headers(&self) -> Result<HeaderMap> {
        let header = |(name, value): (String, Secret)| {
            let name = HeaderName::try_from(name).ok()?;
            let mut value = HeaderValue::from_bytes(value.expose().as_bytes()).ok()?;
            value.set_sensitive(true);
            (!name.as_str().starts_with("x-vault-")).then_some((name, value))
        };
        let expected = "a JSON object of headers, none of which starts with `X-Vault-`";
        let headers = self.parse("VAULT_HEADERS", expected, |text| {
            let pairs: BTreeMap<_, _> = serde_json::from_str(text).ok()?;
            pairs.into_iter().map(header).collect()
        })?;
        Ok(headers.unwrap_or_default())
    }

    /// The only certificate authorities to trust, as PEM, if a variable names any.
    pub(crate) fn authorities(&self) -> Result<Option<String>> {
        if let Some(pem) = self.load("VAULT_CACERT", read_certificates)? {
            return Ok(Some(pem));
        }
        match self.get("VAULT_CACERT_BYTES") {
            Some(pem) => Ok(Some(pem.to_owned())),
            None => self.load("VAULT_CAPATH", read_folder),
        }
    }

    pub(crate) fn options(&self, address: &Url) -> Result<Options> {
        let certificate = self.load("VAULT_CLIENT_CERT", read_certificates)?;
        let identity = match (certificate, self.load("VAULT_CLIENT_KEY", read_file)?) {
            (Some(certificate), Some(key)) => Some(format!("{certificate}\n{key}").into()),
            (None, None) => None,
            _ => {
                return Err(invalid(
                    "set both VAULT_CLIENT_CERT and VAULT_CLIENT_KEY, or neither",
                ));
            }
        };
        let proxy = match self.get("VAULT_PROXY_ADDR") {
            Some(_) => "VAULT_PROXY_ADDR",
            None => "VAULT_HTTP_PROXY",
        };
        let proxy = self.parse(proxy, "an http or https URL", |text| {
            Url::parse(text)
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"))
        })?;
        let alias = self.parse(
            "VAULT_TLS_SERVER_NAME",
            "a DNS name, or the address's own host",
            |text| match Host::parse(text) {
                Ok(Host::Domain(name)) => Some(Some(name)),
                _ => (address.host_str() == Some(text)).then_some(None),
            },
        )?;
        Ok(Options {
            identity,
            proxy,
            alias: alias.flatten(),
            ..Options::default()
        })
    }

    fn parse<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(name)
            .map(|text| parse(text).ok_or_else(|| invalid(format!("{name} must be {expected}"))))
            .transpose()
    }

    fn load(&self, name: &str, read: fn(&Path) -> io::Result<String>) -> Result<Option<String>> {
        let Some(path) = self.get(name) else {
            return Ok(None);
        };
        if path.contains("-----BEGIN") {
            return Err(invalid(format!("{name} must be a path, not PEM text")));
        }
        let unusable = |cause| invalid(format!("{name}: {path:?} cannot be used: {cause}"));
        read(Path::new(path)).map(Some).map_err(unusable)
    }
}

fn read_file(path: &Path) -> io::Result<String> {
    text::read(File::open(path)?)
}

fn read_certificates(path: &Path) -> io::Result<String> {
    with_certificate(read_file(path)?)
}

fn read_folder(folder: &Path) -> io::Result<String> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        // A link to a folder is not followed, and a file with no certificate is passed over.
        match entry.path() {
            path if entry.file_type()?.is_dir() => texts.extend(read_folder(&path)),
            path if path.is_file() => texts.extend(read_certificates(&path)),
            _ => {}
        }
    }
    with_certificate(texts.join("\n"))
}

fn with_certificate(text: String) -> io::Result<String> {
    match text.contains("-----BEGIN CERTIFICATE") {
        true => Ok(text),
        false => Err(io::Error::other("it holds no PEM certificate")),
    }
}
