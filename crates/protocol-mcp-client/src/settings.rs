//! A [`Server`] once it has been checked.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use http::{HeaderMap, Method};
use toolrack_core::{Error, ErrorKind, JsonObject, Result, Secret};
use toolrack_http::{OutgoingRequest, Signer};
use toolrack_net::Pool;
use url::Url;

use crate::connection::ListFile;
use crate::filter::Filter;
use crate::link::cookie_pairs;
use crate::offer::{Roots, roots_result};
use crate::redact::Redactor;
use crate::server::{CommonOptions, HttpOptions, OpenStreams, ProcessOptions, Source};
use crate::{Server, Start, Transport};

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) target: Target,
    pub(crate) address: Option<Arc<str>>,
    /// Equal for servers with the same settings, where that can be known.
    pub(crate) fingerprint: Option<String>,
    pub(crate) list_file: Option<ListFile>,
    pub(crate) folders: Arc<[PathBuf]>,
    pub(crate) first_transport: Transport,
    pub(crate) common: CommonOptions,
    pub(crate) filter: Filter,
    pub(crate) redactor: Redactor,
    pub(crate) roots: Roots<JsonObject>,
}

pub(crate) enum Target {
    Command(OsString, ProcessOptions),
    Http(Arc<Endpoint>),
    Streams { open: OpenStreams, reopens: bool },
}

/// A server's address and our credentials for it. It outlives connections, and so do its pools.
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    #[cfg_attr(not(feature = "sse"), expect(dead_code))]
    pub(crate) sse_endpoint: Option<Url>,
    /// One for `url`, and one for an `sse_endpoint` on another origin.
    pools: (Pool, Option<Pool>),
    pub(crate) headers: HeaderMap,
    pub(crate) signers: Vec<Arc<dyn Signer>>,
}

impl Endpoint {
    pub(crate) fn pool_for(&self, url: &Url) -> &Pool {
        let (own, other) = &self.pools;
        other.as_ref().filter(|it| it.serves(url)).unwrap_or(own)
    }
}

impl Settings {
    pub(crate) fn signers(&self) -> &[Arc<dyn Signer>] {
        match &self.target {
            Target::Http(endpoint) => &endpoint.signers,
            _ => &[],
        }
    }
}

impl Server {
    pub(crate) fn check(self) -> Result<Settings> {
        let place = format!("server `{}`", self.name);
        self.into_settings().map_err(|error| error.context(place))
    }

    fn into_settings(mut self) -> Result<Settings> {
        self.check_fit()?;
        let first_transport = self.transport();
        let (address, folders) = (self.address(), self.folders());
        let (fingerprint, list_file) = (self.fingerprint(), self.list_file());
        let roots = match &self.roots {
            Roots::None => Roots::None,
            Roots::Fixed(folders) => Roots::Fixed(roots_result(folders)?),
            Roots::Callers => Roots::Callers,
        };
        let mut redactor = Redactor::default();
        let named = self.process.env.iter().chain(&self.http.headers);
        for secret in named.map(|(_, value)| value).chain(&self.other_secrets) {
            redactor.add(secret.expose());
        }
        for passed in self.process.pass_env.iter().flat_map(std::env::var) {
            redactor.add(&passed);
        }
        let target = match self.source {
            Source::Command(program) if program.is_empty() => {
                return Err(invalid("`command` is empty"));
            }
            Source::Command(program) => Target::Command(program, self.process),
            Source::Url { url, .. } => {
                Target::Http(Arc::new(endpoint(&url, self.http, &mut redactor)?))
            }
            Source::Streams { open, reopens } => {
                self.common.reconnect &= reopens;
                if !reopens {
                    self.common.start = Start::Eager;
                }
                Target::Streams { open, reopens }
            }
        };
        Ok(Settings {
            name: self.name,
            target,
            address,
            fingerprint,
            list_file,
            folders,
            first_transport,
            common: self.common,
            filter: Filter::new(self.filter),
            redactor,
            roots,
        })
    }

    /// Refuses settings that would have no effect, or that nothing could meet.
    fn check_fit(&self) -> Result<()> {
        let (process, http, common) = (&self.process, &self.http, &self.common);
        let for_command = [
            ("args", !process.args.is_empty()),
            ("env", !process.env.is_empty()),
            ("pass_env", !process.pass_env.is_empty()),
            ("inherit_env", process.inherit_env),
            ("cwd", process.cwd.is_some()),
            ("sandbox", process.sandbox.is_some()),
        ];
        let for_url = [
            ("headers", !http.headers.is_empty()),
            ("ca_certificate", !http.ca_certificate.is_empty()),
            ("signer", !http.signers.is_empty()),
            ("sse_endpoint", http.sse_endpoint.is_some()),
            ("http2", http.is_http1_only),
        ];
        let sources = [
            (
                "command",
                &for_command[..],
                self.transport() == Transport::Stdio,
            ),
            ("url", &for_url, self.transport().is_http()),
        ];
        for (source, keys, applies) in sources {
            if let Some((key, _)) = keys.iter().find(|(_, is_set)| *is_set && !applies) {
                let message = format!("`{key}` applies only to a server with a `{source}`");
                return Err(invalid(message));
            }
        }
        let zeros = [
            ("startup_timeout", common.startup_timeout.is_zero()),
            ("probe_timeout", common.probe_timeout.is_zero()),
            ("idle_timeout", common.idle_timeout.is_zero()),
            ("timeout", common.timeout.is_zero()),
            ("max_duration", common.max_duration.is_zero()),
            ("max_message_bytes", common.max_message_bytes == 0),
            ("max_depth", common.max_depth == 0),
        ];
        match zeros.iter().find(|(_, zero)| *zero) {
            Some((key, _)) => Err(invalid(format!("`{key}` must be more than zero"))),
            None => Ok(()),
        }
    }
}

fn endpoint(url: &Secret, options: HttpOptions, redactor: &mut Redactor) -> Result<Endpoint> {
    let url = web_url("url", Url::parse(url.expose().trim()))?;
    let sse_endpoint = options
        .sse_endpoint
        .map(|place| web_url("sse_endpoint", url.join(place.expose())))
        .transpose()?;
    for url in std::iter::once(&url).chain(&sse_endpoint) {
        let secrets = toolrack_net::url_secrets(url);
        secrets.iter().for_each(|secret| redactor.add(secret));
    }
    let mut fixed = OutgoingRequest::new(Method::POST, url.clone(), HeaderMap::new(), "".into());
    for (name, value) in &options.headers {
        fixed.set_header(name, value)?;
    }
    for (_, value) in cookie_pairs(fixed.headers()).filter_map(|pair| pair.split_once('=')) {
        redactor.add(value);
    }
    let pool = |url| {
        let pool = Pool::trusting(url, &options.ca_certificate)?;
        if options.is_http1_only {
            pool.give_up_http2();
        }
        Result::<_>::Ok(pool)
    };
    let elsewhere = sse_endpoint
        .as_ref()
        .filter(|it| it.origin() != url.origin());
    Ok(Endpoint {
        pools: (pool(&url)?, elsewhere.map(pool).transpose()?),
        url,
        sse_endpoint,
        headers: fixed.headers().clone(),
        signers: options.signers,
    })
}

fn web_url(key: &str, parsed: Result<Url, url::ParseError>) -> Result<Url> {
    let wanted = format!("`{key}` must be an http:// or https:// address");
    match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err(invalid(wanted)),
        Err(error) => Err(invalid(format!("{wanted} ({error})"))),
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
