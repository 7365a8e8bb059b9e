//! A [`Server`] once it has been checked.

use std::collections::HashMap;
use std::ffi::OsString;

use http::{HeaderMap, Method};
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_http::OutgoingRequest;
use url::Url;
use wildmatch::WildMatch;

use crate::link::Endpoint;
use crate::redact::Redactor;
use crate::server::{Conduct, FilterOptions, HttpOptions, OpenStreams, ProcessOptions, Source};
use crate::{Server, Transport, clean_name};

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) target: Target,
    pub(crate) first_transport: Transport,
    pub(crate) conduct: Conduct,
    pub(crate) filter: Filter,
    pub(crate) redactor: Redactor,
}

pub(crate) enum Target {
    Command(OsString, ProcessOptions),
    Http(Box<Endpoint>),
    Streams { open: OpenStreams, reopens: bool },
}

impl Server {
    pub(crate) fn check(self) -> Result<Settings> {
        let place = format!("server `{}`", self.name);
        self.into_settings().map_err(|error| error.context(place))
    }

    fn into_settings(mut self) -> Result<Settings> {
        self.check_fit()?;
        let first_transport = self.transport();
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
                Target::Http(Box::new(endpoint(&url, self.http, &mut redactor)?))
            }
            Source::Streams { open, reopens } => {
                self.conduct.reconnect &= reopens;
                Target::Streams { open, reopens }
            }
        };
        Ok(Settings {
            name: self.name,
            target,
            first_transport,
            conduct: self.conduct,
            filter: Filter::new(self.filter),
            redactor,
        })
    }

    /// Refuses settings that would have no effect, or that nothing could meet.
    fn check_fit(&self) -> Result<()> {
        let (process, http, conduct) = (&self.process, &self.http, &self.conduct);
        let command = matches!(self.source, Source::Command(_));
        let url = matches!(self.source, Source::Url { .. });
        let misplaced = [
            ("args", "command", !command && !process.args.is_empty()),
            ("env", "command", !command && !process.env.is_empty()),
            (
                "pass_env",
                "command",
                !command && !process.pass_env.is_empty(),
            ),
            ("inherit_env", "command", !command && process.inherit_env),
            ("cwd", "command", !command && process.cwd.is_some()),
            ("headers", "url", !url && !http.headers.is_empty()),
            (
                "ca_certificate",
                "url",
                !url && !http.ca_certificate.is_empty(),
            ),
            ("signer", "url", !url && !http.signers.is_empty()),
            ("sse_endpoint", "url", !url && http.sse_endpoint.is_some()),
        ];
        if let Some((key, source, _)) = misplaced.iter().find(|(_, _, wrong)| *wrong) {
            let message = format!("`{key}` applies only to a server with a `{source}`");
            return Err(invalid(message));
        }
        let zeros = [
            ("startup_timeout", conduct.startup_timeout.is_zero()),
            ("probe_timeout", conduct.probe_timeout.is_zero()),
            ("timeout", conduct.timeout.is_zero()),
            ("max_duration", conduct.max_duration.is_zero()),
            ("max_message_bytes", conduct.max_message_bytes == 0),
            ("max_depth", conduct.max_depth == 0),
        ];
        match zeros.iter().find(|(_, zero)| *zero) {
            Some((key, _)) => Err(invalid(format!("`{key}` must be more than zero"))),
            None => Ok(()),
        }
    }
}

fn endpoint(url: &Secret, options: HttpOptions, redactor: &mut Redactor) -> Result<Endpoint> {
    let url = web_url("url", Url::parse(url.expose().trim()))?;
    let sse_endpoint = (options.sse_endpoint)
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
    let client = toolrack_net::Client::trusting(&url, &options.ca_certificate)?;
    Ok(Endpoint::new(
        client,
        url,
        fixed.headers().clone(),
        options.signers,
        sse_endpoint,
    ))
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

/// Which of a server's tools are taken, and under what names.
pub(crate) struct Filter {
    include: Option<Vec<WildMatch>>,
    exclude: Vec<WildMatch>,
    retry_safe: Vec<WildMatch>,
    rename: HashMap<String, String>,
}

impl Filter {
    fn new(options: FilterOptions) -> Self {
        let compile = |patterns: Vec<String>| patterns.iter().map(|p| WildMatch::new(p)).collect();
        Self {
            include: options.include.map(compile),
            exclude: compile(options.exclude),
            retry_safe: compile(options.retry_safe),
            rename: options.rename.into_iter().collect(),
        }
    }

    /// Our name for the tool, without the server's prefix, unless it is left out.
    pub(crate) fn name_for(&self, original: &str) -> Option<String> {
        let included = (self.include.as_ref()).is_none_or(|include| any(include, original));
        let name = self.rename.get(original).map_or(original, String::as_str);
        (included && !any(&self.exclude, original)).then(|| clean_name(name))
    }

    pub(crate) fn is_retry_safe(&self, original: &str) -> bool {
        any(&self.retry_safe, original)
    }

    /// The settings that match none of `originals`, as a typo would not.
    pub(crate) fn unmatched(&self, originals: &[&str]) -> Vec<String> {
        let lists = [
            ("include", self.include.as_deref().unwrap_or_default()),
            ("exclude", &self.exclude),
            ("retry_safe", &self.retry_safe),
        ];
        let patterns = lists.into_iter().flat_map(|(key, patterns)| {
            let unmatched = |pattern: &&WildMatch| !originals.iter().any(|o| pattern.matches(o));
            (patterns.iter().filter(unmatched)).map(move |pattern| format!("{key}: {pattern}"))
        });
        let renames = (self.rename.keys()).filter(|old| !originals.contains(&old.as_str()));
        patterns
            .chain(renames.map(|old| format!("rename: {old}")))
            .collect()
    }
}

fn any(patterns: &[WildMatch], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}
