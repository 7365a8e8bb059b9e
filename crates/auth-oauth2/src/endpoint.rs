//! Posting to one of an issuer's endpoints, for the oauth2 crate or without it.

use std::pin::Pin;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use oauth2::{ErrorResponse, HttpRequest, HttpResponse, RequestTokenError};
use serde::de::DeserializeOwned;
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_net::Request;

use crate::refusal::Attempt;
use crate::settings::Proof;
use crate::transport::Target;

/// Boxed, since the compiler cannot otherwise see through the oauth2 crate that it is `Send`.
pub(crate) type SendFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) target: Target,
    /// What it is called in messages, such as `token`.
    pub(crate) role: &'static str,
    /// The client's credential. It is `None` in a person's log-in.
    pub(crate) proof: Option<Proof>,
    pub(crate) secret: Option<Secret>,
}

impl Endpoint {
    /// Sends what the oauth2 crate has prepared, to this endpoint whatever address it has. A refusal
    /// is an error.
    pub(crate) fn send(&self, request: HttpRequest) -> SendFuture<'static, Result<HttpResponse>> {
        let endpoint = self.clone();
        Box::pin(async move {
            let (body, verdict) = endpoint.attempt(request).await?;
            verdict.map(|()| HttpResponse::new(body))
        })
    }

    /// The body of the answer, and an error if that is a refusal.
    pub(crate) async fn attempt(&self, request: HttpRequest) -> Result<(Vec<u8>, Result<()>)> {
        let (mut head, body) = request.into_parts();
        if let Some(basic) = head.headers.get_mut(AUTHORIZATION) {
            basic.set_sensitive(true);
        }
        let request = Request {
            method: Method::POST,
            url: self.target.url.clone(),
            headers: head.headers,
            body: body.into(),
        };
        let answer = self.target.send(request.clone()).await;
        let (status, body) = answer.map_err(|failure| self.unavailable(failure.text()))?;
        let attempt = Attempt {
            request: &request,
            target: &self.target,
            role: self.role,
            proof: self.proof,
            secret: self.secret.as_ref(),
        };
        let verdict = attempt.check(status, &body);
        Ok((body.into(), verdict))
    }

    /// Awaits a request of the oauth2 crate.
    pub(crate) async fn answer<T, E: ErrorResponse + 'static>(
        &self,
        request: SendFuture<'_, Result<T, RequestTokenError<Error, E>>>,
    ) -> Result<T> {
        request.await.map_err(|error| match error {
            RequestTokenError::Request(error) => error,
            // The others hold the body, and with it perhaps a token.
            _ => self.incomplete(),
        })
    }

    /// For a request that the oauth2 crate cannot make.
    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        media_type: &'static str,
        body: String,
    ) -> Result<T> {
        let headers = [(ACCEPT, "application/json"), (CONTENT_TYPE, media_type)];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        let mut request = HttpRequest::new(body.into());
        *request.headers_mut() = HeaderMap::from_iter(headers);
        let answer = self.send(request).await?;
        serde_json::from_slice(answer.body()).map_err(|_| self.incomplete())
    }

    pub(crate) fn malformed(&self, fault: &str) -> Error {
        self.unavailable(&format!("{} answers with {fault}", self.target.name))
    }

    fn incomplete(&self) -> Error {
        self.malformed(match self.role {
            "token" => "no `access_token`",
            _ => "something else than it should",
        })
    }

    fn unavailable(&self, problem: &str) -> Error {
        let message = format!("the OAuth2 {} endpoint {problem}", self.role);
        Error::new(ErrorKind::ServerUnavailable, message)
    }
}
