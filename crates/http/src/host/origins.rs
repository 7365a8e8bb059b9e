//! The `Host` and `Origin` checks, which stop a web page from reaching us by DNS rebinding.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::{HeaderValue, Request};
use toolrack_core::Result;

use super::settings::invalid;

#[derive(Debug, Clone, Default)]
pub(super) struct Origins {
    any_host: bool,
    hosts: Vec<(String, Option<u16>)>,
    any_origin: bool,
    origins: Vec<String>,
}

impl Origins {
    pub(super) fn new(hosts: &[String], origins: &[String]) -> Result<Self> {
        let mut allowed = Self::default();
        for entry in hosts {
            match split(entry) {
                Some((name, port)) => allowed.hosts.push((name.to_owned(), port)),
                None if entry == "*" => allowed.any_host = true,
                None => {
                    return Err(invalid(format!(
                        "`allowed_hosts` has {entry:?}; write `name`, `name:port` or `*`, \
                         without a scheme or a path"
                    )));
                }
            }
        }
        for entry in origins {
            match normalise(entry.trim_end_matches('/')) {
                Some(origin) => allowed.origins.push(origin),
                None if entry == "*" => allowed.any_origin = true,
                None => {
                    return Err(invalid(format!(
                        "`allowed_origins` has {entry:?}; write `scheme://name`, \
                         `scheme://name:port` or `*`, without a path"
                    )));
                }
            }
        }
        let loopback = ["127.0.0.1", "localhost", "[::1]"];
        allowed
            .hosts
            .extend(loopback.map(|name| (name.to_owned(), None)));
        Ok(allowed)
    }

    /// Lets clients name the server by the address that it is bound to.
    pub(super) fn allow_address(&mut self, address: IpAddr) {
        let name = match address {
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => format!("[{address}]"),
        };
        self.hosts.push((name, None));
    }

    /// Logs a refusal, and gives the reason for the client.
    pub(super) fn check<B>(&self, request: &Request<B>) -> Result<(), &'static str> {
        let headers = request.headers();
        let mut named = headers.get_all(HOST).iter().map(text);
        // An authority in the request line overrides the header, and HTTP/2 has only that.
        let host = match (request.uri().authority(), named.next(), named.next()) {
            (Some(authority), ..) => authority.as_str(),
            (None, Some(host), None) => host,
            _ => "",
        };
        let listed = split(host).is_some_and(|(name, port)| {
            self.hosts.iter().any(|(known, only)| {
                known.eq_ignore_ascii_case(name) && only.is_none_or(|only| port == Some(only))
            })
        });
        if !listed && !self.any_host {
            let host = excerpt(host);
            tracing::warn!(
                host,
                "refused a request; to accept its Host, add it to `allowed_hosts`"
            );
            return Err("this Host is not in the server's `allowed_hosts`");
        }
        for origin in headers.get_all(ORIGIN).iter().map(text) {
            // A rebound page is always its own origin, so that counts only for a listed host.
            let own = listed
                && origin
                    .split_once("://")
                    .is_some_and(|(_, at)| at.eq_ignore_ascii_case(host));
            let known = || normalise(origin).is_some_and(|origin| self.origins.contains(&origin));
            if !(own || self.any_origin || known()) {
                tracing::warn!(
                    origin = excerpt(origin),
                    "refused a request; to accept its Origin, add it to `allowed_origins`"
                );
                return Err("this Origin is not in the server's `allowed_origins`");
            }
        }
        Ok(())
    }
}

fn text(value: &HeaderValue) -> &str {
    value.to_str().unwrap_or_default()
}

fn excerpt(text: &str) -> &str {
    text.get(..256).unwrap_or(text)
}

/// The name and port of `name[:port]`.
fn split(authority: &str) -> Option<(&str, Option<u16>)> {
    let (name, port) = match authority.rsplit_once(':') {
        Some((name, port)) if !authority.ends_with(']') => (name, Some(port.parse().ok()?)),
        _ => (authority, None),
    };
    let well_formed = match name.strip_prefix('[').and_then(|n| n.strip_suffix(']')) {
        Some(address) => address.parse::<IpAddr>().is_ok(),
        None => name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
    };
    (well_formed && !name.is_empty()).then_some((name, port))
}

/// An origin as browsers write it: in lower case, and without the scheme's default port.
fn normalise(origin: &str) -> Option<String> {
    let origin = origin.to_ascii_lowercase();
    let (scheme, authority) = origin.split_once("://")?;
    match (scheme, split(authority)?) {
        ("http", (name, Some(80))) | ("https", (name, Some(443))) => {
            Some(format!("{scheme}://{name}"))
        }
        _ => Some(origin),
    }
}
