//! Runs a server's signers around each request.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use reqwest::Response;
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_http::{OutgoingRequest, Signer};
use toolrack_net::{Client, Request, SendError};

use crate::redact::Redactor;

/// How long one signer may take, which may include fetching a secret and then a token.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub(super) struct Signers(Arc<[Arc<dyn Signer>]>);

/// Why there is no response.
pub(super) enum Unsent {
    Network(SendError),
    Signer(Error),
}

impl Signers {
    pub(super) fn new(signers: Vec<Arc<dyn Signer>>) -> Self {
        Self(signers.into())
    }

    /// Signs and sends one hop. A 401 proves that nothing ran, so it earns one more try.
    pub(super) async fn send(
        &self,
        client: &Client,
        request: Request,
        redactor: &Redactor,
    ) -> Result<Response, Unsent> {
        if self.0.is_empty() {
            return Ok(client.send_once(request).await?);
        }
        let response = self.send_signed(client, request.clone(), redactor).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        drop(response);
        self.send_signed(client, request, redactor).await
    }

    async fn send_signed(
        &self,
        client: &Client,
        request: Request,
        redactor: &Redactor,
    ) -> Result<Response, Unsent> {
        let (method, url, body) = (request.method, request.url, request.body);
        let mut signed =
            OutgoingRequest::new(method.clone(), url.clone(), request.headers, body.clone());
        for signer in self.0.iter() {
            bounded(signer.sign(&mut signed)).await?;
        }
        redactor.add_signed(signed.headers());
        let headers = signed.headers().clone();
        let response = client
            .send_once(Request {
                method,
                url,
                headers,
                body,
            })
            .await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            for signer in self.0.iter() {
                bounded(signer.refused(&signed, response.headers())).await?;
            }
        }
        Ok(response)
    }
}

/// Whatever went wrong for a signer, the call itself did not run, and its error must say so.
async fn bounded(step: impl Future<Output = Result<()>>) -> Result<(), Unsent> {
    let unavailable = |problem| Unsent::Signer(Error::new(ErrorKind::ServerUnavailable, problem));
    match tokio::time::timeout(SIGNING_TIMEOUT, step).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error)) if error.may_have_run() => Err(unavailable(format!("{error:#}"))),
        Ok(Err(error)) => Err(Unsent::Signer(error)),
        Err(_) => Err(unavailable(format!(
            "the signer took more than {SIGNING_TIMEOUT:?}"
        ))),
    }
}

impl From<SendError> for Unsent {
    fn from(error: SendError) -> Self {
        Self::Network(error)
    }
}
