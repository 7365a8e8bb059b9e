//! The `OTEL_*` variables that the SDK leaves to an exporter.
//!
//! An error names the variable. It never quotes a URL or a header, which may hold a key.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry_sdk::metrics::Temporality;
use percent_encoding::percent_decode_str;
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_net::Client;
use url::Url;

use crate::OtelBuilder;
use crate::collector::Destination;

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) enum Signal {
    Traces,
    Metrics,
}

impl Signal {
    /// Where this signal goes, if anywhere.
    pub(crate) fn destination(self, code: &OtelBuilder) -> Result<Option<Destination>> {
        let exporter = Variable::read(format!("OTEL_{}_EXPORTER", self.name()));
        if exporter.as_ref().is_some_and(|chosen| chosen.is("none")) {
            return Ok(None);
        }
        let Some(url) = self.url(code)? else {
            return Ok(None);
        };
        if let Some(other) = exporter.filter(|chosen| !chosen.is("otlp")) {
            return Err(other.unsupported("set it to `otlp` or `none`"));
        }
        if let Some(other) = self.option("PROTOCOL").filter(|it| !it.is("http/protobuf")) {
            return Err(other.unsupported(
                "set it to `http/protobuf`, and use the collector's HTTP port (usually 4318)",
            ));
        }
        if let Some(certificate) = self.option("CLIENT_CERTIFICATE") {
            return Err(certificate.unsupported("authenticate with a header instead"));
        }
        Ok(Some(Destination {
            client: self.client(&url)?,
            headers: self.headers(code)?,
            timeout: code.export_timeout.map_or_else(|| self.timeout(), Ok)?,
            url,
        }))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Traces => "TRACES",
            Self::Metrics => "METRICS",
        }
    }

    fn own_option(self, option: &str) -> Option<Variable> {
        Variable::read(format!("OTEL_EXPORTER_OTLP_{}_{option}", self.name()))
    }

    fn option(self, option: &str) -> Option<Variable> {
        (self.own_option(option)).or_else(|| Variable::read(format!("OTEL_EXPORTER_OTLP_{option}")))
    }

    fn url(self, code: &OtelBuilder) -> Result<Option<Url>> {
        let mut url = if let Some(base) = &code.endpoint {
            parse_url("`endpoint`", base.expose())?
        } else if let Some(whole) = self.own_option("ENDPOINT") {
            return parse_url(&whole.name, &whole.value).map(Some);
        } else if let Some(base) = self.option("ENDPOINT") {
            parse_url(&base.name, &base.value)?
        } else {
            return Ok(None);
        };
        let base = url.path().trim_end_matches('/');
        url.set_path(&format!("{base}/v1/{}", self.name().to_lowercase()));
        Ok(Some(url))
    }

    fn client(self, url: &Url) -> Result<Client> {
        let Some(Variable { name, value }) = self.option("CERTIFICATE") else {
            return Client::new(url);
        };
        let pem = std::fs::read(&value)
            .map_err(|error| invalid(format!("{name}: {value:?} cannot be read: {error}")))?;
        Client::trusting(url, &pem).map_err(|error| error.context(name))
    }

    fn headers(self, code: &OtelBuilder) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(Variable { name, value }) = self.option("HEADERS") {
            let pairs = value.split(',').filter(|pair| !pair.trim().is_empty());
            for (index, pair) in pairs.enumerate() {
                let parsed = pair.split_once('=').and_then(|(key, value)| {
                    header(key, &percent_decode_str(value.trim()).collect::<Vec<_>>())
                });
                let (key, value) = parsed.ok_or_else(|| {
                    let entry = index + 1;
                    invalid(format!(
                        "entry {entry} of {name} is not a header as `name=value`"
                    ))
                })?;
                headers.insert(key, value);
            }
        }
        for (key, value) in &code.headers {
            let (key, value) = header(key, value.expose().trim().as_bytes()).ok_or_else(|| {
                invalid(format!(
                    "the header {key:?} has a character that HTTP does not allow"
                ))
            })?;
            headers.insert(key, value);
        }
        Ok(headers)
    }

    fn timeout(self) -> Result<Duration> {
        let Some(timeout) = self.option("TIMEOUT") else {
            return Ok(EXPORT_TIMEOUT);
        };
        match timeout.value.parse() {
            // Zero asks for no limit, and every export has one.
            Ok(0) => Ok(EXPORT_TIMEOUT),
            Ok(milliseconds) => Ok(Duration::from_millis(milliseconds)),
            Err(_) => Err(timeout.unsupported("give a whole number of milliseconds")),
        }
    }
}

pub(crate) fn temporality() -> Result<Temporality> {
    match Variable::read("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE") {
        Some(chosen) if chosen.is("delta") => Ok(Temporality::Delta),
        Some(chosen) if chosen.is("lowmemory") => Ok(Temporality::LowMemory),
        Some(other) if !other.is("cumulative") => {
            Err(other.unsupported("set it to `cumulative`, `delta` or `lowmemory`"))
        }
        _ => Ok(Temporality::Cumulative),
    }
}

pub(crate) fn is_true(name: &str) -> bool {
    Variable::read(name).is_some_and(|flag| flag.is("true"))
}

/// A variable that is set and not blank.
struct Variable {
    name: String,
    value: String,
}

impl Variable {
    fn read(name: impl Into<String>) -> Option<Self> {
        let name = name.into();
        let value = std::env::var_os(&name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some(Self { name, value })
    }

    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn unsupported(&self, way_out: &str) -> Error {
        let Self { name, value } = self;
        invalid(format!(
            "{name} is {value:?}, which is not supported; {way_out}"
        ))
    }
}

fn parse_url(setting: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text).ok();
    (url.filter(|url| matches!(url.scheme(), "http" | "https"))).ok_or_else(|| {
        invalid(format!(
            "{setting} must be an HTTP URL, such as http://localhost:4318"
        ))
    })
}

fn header(name: &str, value: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::from_bytes(value).ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
