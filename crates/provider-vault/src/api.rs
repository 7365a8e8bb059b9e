//! One request to Vault and its reply.
//!
//! vaultrs describes the endpoints and builds the requests. They travel on our own client, because
//! its client reads bodies without a limit, drops the warnings of a 404, logs whatever the server
//! says, and keeps whole replies in its errors. So no token or reply ever passes through it.

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use rustify::Endpoint;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_net::{BodyError, Client, Request, SendError};
use url::Url;
use vaultrs::api::EndpointMiddleware;

const MAX_REMARK_BYTES: usize = 600;

/// Cutting out anything shorter would only garble the words around it.
const MIN_HIDDEN_BYTES: usize = 4;

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) client: Client,
    pub(crate) address: Url,
    /// Printable ASCII, since vaultrs panics on a namespace that is not a header value.
    pub(crate) namespace: Option<String>,
    pub(crate) timeout: Duration,
    pub(crate) max_response_bytes: usize,
}

/// How a request proves who sends it.
#[derive(Clone, Copy)]
pub(crate) enum Proof<'a> {
    Token(&'a Secret),
    /// The request's body holds these secrets.
    InBody(&'a [&'a Secret]),
}

/// Vault's answer, unless that was an outage.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) data: Option<Box<RawValue>>,
    pub(crate) auth: Option<Auth>,
    pub(crate) has_errors: bool,
    /// Vault's errors and warnings, safe to show and ready to end a message. May be empty.
    pub(crate) remarks: String,
}

#[derive(Deserialize)]
pub(crate) struct Auth {
    pub(crate) client_token: Secret,
    #[serde(default)]
    pub(crate) lease_duration: u64,
    #[serde(default)]
    pub(crate) renewable: bool,
}

#[derive(Deserialize)]
struct Body {
    data: Option<Box<RawValue>>,
    auth: Option<Auth>,
    errors: Option<Vec<String>>,
    warnings: Option<Vec<String>>,
}

impl Api {
    pub(crate) async fn send(&self, endpoint: impl Endpoint, proof: Proof<'_>) -> Result<Reply> {
        let request = self.request(endpoint, proof)?;
        let exchange = tokio::time::timeout(self.timeout, self.exchange(request)).await;
        // Not `Timeout`, which would tell the caller that its tool may have run.
        let (status, body) = exchange.map_err(|_| {
            let timeout = humantime::format_duration(self.timeout);
            self.unavailable(&format!("is unreachable: no answer came within {timeout}"))
        })??;

        // The parser's own message could quote a secret.
        let body = serde_json::from_slice::<Body>(&body).ok();
        let body = body.filter(|body| {
            body.data.is_some()
                || body.auth.is_some()
                || body.errors.is_some()
                || body.warnings.is_some()
        });
        let Some(body) = body else {
            return Err(self.unexpected(status));
        };
        let reply = Reply {
            status,
            remarks: body.remarks(proof),
            has_errors: body.errors.is_some_and(|errors| !errors.is_empty()),
            data: body.data,
            auth: body.auth,
        };
        let remarks = &reply.remarks;
        match status.as_u16() {
            503 if remarks.contains("is sealed") => {
                Err(self.unavailable("is sealed; an operator has to unseal it"))
            }
            412 | 429 | 472 | 473 | 500.. => {
                Err(self.unavailable(&format!("cannot serve requests ({status}){remarks}")))
            }
            200..300 if !remarks.is_empty() => {
                tracing::warn!("a request to Vault succeeded with warnings{remarks}");
                Ok(reply)
            }
            _ => Ok(reply),
        }
    }

    fn request(&self, endpoint: impl Endpoint, proof: Proof<'_>) -> Result<Request> {
        let middleware = EndpointMiddleware {
            token: String::new(),
            version: "v1".to_owned(),
            wrap: None,
            namespace: self.namespace.clone(),
        };
        let origin = self.address.origin().ascii_serialization();
        let request = (endpoint.with_middleware(&middleware).request(&origin))
            .map_err(|_| Error::new(ErrorKind::InvalidConfig, "no request to Vault can be made"))?;
        let (mut head, body) = request.into_parts();

        if let Proof::Token(token) = proof {
            let mut value = HeaderValue::from_str(token.expose()).map_err(|_| {
                let message = "the Vault token holds a line break or another control character";
                Error::new(ErrorKind::AuthFailed, message)
            })?;
            value.set_sensitive(true);
            head.headers.insert("x-vault-token", value);
        }
        // Given the whole address, vaultrs would put `v1` in front of a proxy's path.
        let mut url = self.address.clone();
        let prefix = self.address.path().trim_end_matches('/');
        url.set_path(&format!("{prefix}{}", head.uri.path()));
        Ok(Request {
            method: head.method,
            url,
            headers: head.headers,
            body: body.into(),
        })
    }

    async fn exchange(&self, request: Request) -> Result<(StatusCode, bytes::Bytes)> {
        let response = self.client.send(request).await.map_err(|error| {
            self.unavailable(&match &error {
                SendError::Redirected(_) => format!("cannot be used: {error}"),
                SendError::Unreachable(cause) if cause.contains("certificate") => format!(
                    "is unreachable: {error}; if a private CA signed it, configure that CA's \
                     certificate (VAULT_CACERT and VAULT_SKIP_VERIFY are not read)"
                ),
                _ => format!("is unreachable: {error}"),
            })
        })?;
        let (status, limit) = (response.status(), self.max_response_bytes);
        match toolrack_net::read_body(response, limit).await {
            Ok(body) => Ok((status, body)),
            Err(BodyError::TooLarge) => Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("Vault's reply is over the limit of {limit} bytes"),
            )),
            Err(BodyError::Interrupted(cause)) => {
                Err(self.unavailable(&format!("is unreachable: {cause}")))
            }
        }
    }

    /// For a reply that Vault would not give, such as a proxy's error page.
    pub(crate) fn unexpected(&self, status: StatusCode) -> Error {
        self.unavailable(&format!(
            "did not answer as Vault does ({status}); check the address and any proxy in between"
        ))
    }

    fn unavailable(&self, fault: &str) -> Error {
        let message = format!("Vault at {} {fault}", self.shown_address());
        Error::new(ErrorKind::ServerUnavailable, message)
    }

    pub(crate) fn shown_address(&self) -> String {
        let shown = toolrack_net::shown(&self.address);
        shown.trim_end_matches('/').to_owned()
    }

    /// ` in the namespace "x"`, or nothing.
    pub(crate) fn in_namespace(&self) -> String {
        (self.namespace.as_ref())
            .map(|namespace| format!(" in the namespace {namespace:?}"))
            .unwrap_or_default()
    }
}

impl Body {
    /// The errors and warnings on one short line, without any secret that went out or came back.
    fn remarks(&self, proof: Proof<'_>) -> String {
        let said = self.errors.iter().chain(&self.warnings).flatten();
        let said = said.map(String::as_str).collect::<Vec<_>>().join("; ");
        if said.is_empty() {
            return said;
        }

        let data = (self.data.as_ref()).and_then(|data| serde_json::from_str(data.get()).ok());
        let mut hidden = match proof {
            Proof::Token(token) => vec![token.expose()],
            Proof::InBody(secrets) => secrets.iter().map(|secret| secret.expose()).collect(),
        };
        hidden.extend(self.auth.iter().map(|auth| auth.client_token.expose()));
        if let Some(data) = &data {
            collect_strings(data, &mut hidden);
        }
        hidden.retain(|secret| secret.len() >= MIN_HIDDEN_BYTES);
        // Longest first, so that a secret inside another does not leave the rest of it.
        hidden.sort_unstable_by_key(|secret| std::cmp::Reverse(secret.len()));

        let mut shown = String::new();
        let mut rest = said.as_str();
        while let Some(letter) = rest.chars().next() {
            if said.len() - rest.len() >= MAX_REMARK_BYTES {
                shown.push('…');
                break;
            }
            let secret = hidden.iter().find(|secret| rest.starts_with(**secret));
            match secret {
                Some(_) => shown.push_str("[redacted]"),
                None if letter.is_control() => shown.push(' '),
                None => shown.push(letter),
            }
            rest = &rest[secret.map_or(letter.len_utf8(), |secret| secret.len())..];
        }
        let words: Vec<_> = shown.split_whitespace().collect();
        format!(" (Vault says: {})", words.join(" "))
    }
}

fn collect_strings<'a>(value: &'a Value, into: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => into.push(text),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(item, into)),
        Value::Object(fields) => fields.values().for_each(|item| collect_strings(item, into)),
        _ => {}
    }
}
