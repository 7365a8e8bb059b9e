//! Sends a request hop by hop, with cookies and signatures on each.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use reqwest::Response;
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_http::OutgoingRequest;
use toolrack_net::{Request, SendError, shown};

use super::failure::Failure;
use super::http::Http;

/// How long one signer may take, which may include fetching a secret and then a token.
pub(crate) const SIGNING_TIMEOUT: Duration = Duration::from_secs(45);

/// Why there is no response.
enum Unsent {
    Network(SendError),
    Signer(Error),
}

impl Http {
    pub(super) async fn follow_redirects(&self, request: Request) -> Result<Response, Failure> {
        let moved_on = AtomicBool::new(false);
        let send_hop = |hop| async {
            let response = self.send_hop(hop).await?;
            // These tell a client where to look once its POST has been acted on.
            if matches!(response.status(), StatusCode::FOUND | StatusCode::SEE_OTHER) {
                moved_on.store(true, Ordering::Relaxed);
            }
            Ok(response)
        };
        let unsent = match toolrack_net::follow(request, send_hop).await {
            Ok(response) => return Ok(response),
            Err(unsent) => unsent,
        };
        let url = shown(self.url());
        Err(match unsent {
            // Remote callers read this one, so it names no host.
            Unsent::Signer(error) if error.kind() == ErrorKind::LoginRequired => {
                Failure::Refused(None, error)
            }
            Unsent::Signer(error) => {
                Failure::Refused(None, error.context(format_args!("signing for {url}")))
            }
            Unsent::Network(SendError::Unreachable(cause)) => {
                Failure::NotSent(format!("{url} cannot be reached: {cause}"))
            }
            Unsent::Network(SendError::Interrupted(cause)) => {
                Failure::Lost(format!("the connection to {url} broke: {cause}"))
            }
            Unsent::Network(SendError::Redirected(cause)) => {
                let problem = format!("{url} cannot be used: {cause}");
                match moved_on.into_inner() {
                    true => Failure::Garbled(problem),
                    false => Failure::unavailable(None, problem),
                }
            }
        })
    }

    /// A 401 proves that nothing ran, so it earns one more try, if a signer has anything to add.
    async fn send_hop(&self, request: Request) -> Result<Response, Unsent> {
        if self.endpoint.signers.is_empty() {
            return self.send_with_cookies(request).await;
        }
        let first = self.sign(&request).await?;
        let response = self.send_signed(&request, &first, false).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let (second, bare) = (self.sign(&request).await?, self.unsigned(&request));
        if [first.headers(), second.headers()] == [bare.headers(); 2] {
            return Ok(response);
        }
        drop(response);
        self.send_signed(&request, &second, true).await
    }

    /// Signers see the cookies. They are added again later, as a signer may replace the header.
    fn unsigned(&self, request: &Request) -> OutgoingRequest {
        let mut copy = request.clone();
        self.state.cookies.add_to(&copy.url, &mut copy.headers);
        OutgoingRequest::new(copy.method, copy.url, copy.headers, copy.body)
    }

    async fn sign(&self, request: &Request) -> Result<OutgoingRequest, Unsent> {
        let mut signed = self.unsigned(request);
        for signer in &self.endpoint.signers {
            bounded(signer.sign(&mut signed)).await?;
        }
        self.state.settings.redactor.add_signed(signed.headers());
        Ok(signed)
    }

    async fn send_signed(
        &self,
        request: &Request,
        signed: &OutgoingRequest,
        is_last: bool,
    ) -> Result<Response, Unsent> {
        let sending = self.send_with_cookies(Request {
            method: request.method.clone(),
            url: request.url.clone(),
            headers: signed.headers().clone(),
            body: request.body.clone(),
        });
        let response = sending.await?;
        let (status, headers) = (response.status(), response.headers());
        let is_unauthorized = status == StatusCode::UNAUTHORIZED;
        for signer in &self.endpoint.signers {
            if is_unauthorized {
                bounded(signer.refused(signed, headers)).await?;
            }
            if is_unauthorized && is_last || status == StatusCode::FORBIDDEN {
                bounded(signer.denied(signed, status, headers)).await?;
            }
        }
        Ok(response)
    }

    async fn send_with_cookies(&self, mut request: Request) -> Result<Response, Unsent> {
        let cookies = &self.state.cookies;
        cookies.add_to(&request.url, &mut request.headers);
        let response = self.endpoint.pool_for(&request.url).send(request).await?;
        cookies.store(response.url(), response.headers());
        Ok(response)
    }
}

/// Whatever went wrong for a signer, the call itself did not run, and its error must say so.
async fn bounded(step: impl Future<Output = Result<()>>) -> Result<(), Unsent> {
    let problem = match tokio::time::timeout(SIGNING_TIMEOUT, step).await {
        Ok(Err(error)) if error.may_have_run() => format!("{error:#}"),
        Ok(signed) => return signed.map_err(Unsent::Signer),
        Err(_) => format!("the signer took more than {SIGNING_TIMEOUT:?}"),
    };
    let error = Error::new(ErrorKind::ServerUnavailable, problem);
    Err(Unsent::Signer(error))
}

impl From<SendError> for Unsent {
    fn from(error: SendError) -> Self {
        Self::Network(error)
    }
}
