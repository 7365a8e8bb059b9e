//! Putting credentials on outgoing requests.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use toolrack_core::{Error, ErrorKind, Result, Secret, async_trait};
use url::Url;

/// Puts credentials on outgoing requests. [`signer_fn`] makes one from a closure.
///
/// # The contract
///
/// - [`sign`](Self::sign) runs just before every request leaves: each POST, GET and DELETE, each
///   reconnection, and each hop of a redirect. All other headers are set by then. A redirect to
///   another origin is never followed, so a signature goes only where the user pointed it.
/// - Requests are signed concurrently, each on its caller's task, and the future may be dropped.
///   A signer that fetches a token shares one fetch among them.
/// - After a 401, [`refused`](Self::refused) runs, and the request is signed and sent once more,
///   unless no signer adds anything to it. A second 401 is told to the signer too.
/// - After that second 401, or a 403, [`denied`](Self::denied) runs, and the call fails with
///   `AUTH_FAILED`.
/// - An error from any of these fails the request, which is then not sent again. Never put a secret
///   in one.
#[async_trait]
pub trait Signer: Send + Sync + 'static {
    /// Sets headers on `request`.
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()>;

    /// Hears that `request`, as it was signed, got a 401 with these `response_headers`.
    ///
    /// Forget only the credential that `request` carries: a newer one may be cached by now.
    async fn refused(&self, request: &OutgoingRequest, response_headers: &HeaderMap) -> Result<()> {
        let _ = (request, response_headers);
        Ok(())
    }

    /// Hears that `request` has been refused for good. It can name the cause better, as an error.
    async fn denied(
        &self,
        request: &OutgoingRequest,
        status: StatusCode,
        response_headers: &HeaderMap,
    ) -> Result<()> {
        let _ = (request, status, response_headers);
        Ok(())
    }

    /// Returns when it has a new credential. A server that is down with `LOGIN_REQUIRED` is then
    /// tried at once.
    async fn renewed(&self) {
        std::future::pending().await
    }

    /// Returns when nothing is under way that the end of the process would lose. A connection that
    /// closes waits for it.
    async fn flush(&self) {}
}

#[async_trait]
impl<S: Signer + ?Sized> Signer for Arc<S> {
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        (**self).sign(request).await
    }

    async fn refused(&self, request: &OutgoingRequest, response_headers: &HeaderMap) -> Result<()> {
        (**self).refused(request, response_headers).await
    }

    async fn denied(
        &self,
        request: &OutgoingRequest,
        status: StatusCode,
        response_headers: &HeaderMap,
    ) -> Result<()> {
        (**self).denied(request, status, response_headers).await
    }

    async fn renewed(&self) {
        (**self).renewed().await;
    }

    async fn flush(&self) {
        (**self).flush().await;
    }
}

/// A [`Signer`] from a closure, which takes the request and gives it back signed.
///
/// The closure is cloned for each request, so what it captures should be cheap to clone.
///
/// ```
/// # use std::sync::Arc;
/// # use toolrack_core::CredentialProvider;
/// use toolrack_http::signer_fn;
///
/// # fn example(vault: Arc<dyn CredentialProvider>) {
/// let signer = signer_fn(move |request| async move {
///     request.with_header("x-api-key", &vault.get("apps/search#key").await?)
/// });
/// # }
/// ```
pub fn signer_fn<F, Fut>(sign: F) -> impl Signer
where
    F: FnOnce(OutgoingRequest) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<OutgoingRequest>> + Send,
{
    FnSigner(sign)
}

struct FnSigner<F>(F);

#[async_trait]
impl<F, Fut> Signer for FnSigner<F>
where
    F: FnOnce(OutgoingRequest) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<OutgoingRequest>> + Send,
{
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        request.headers = self.0.clone()(request.clone()).await?.headers;
        Ok(())
    }
}

/// A request that is about to be sent. A [`Signer`] can read all of it, and change its headers.
#[derive(Clone)]
pub struct OutgoingRequest {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
}

impl OutgoingRequest {
    /// A request, for a client that runs signers or for a signer's tests.
    pub fn new(method: Method, url: Url, headers: HeaderMap, body: Bytes) -> Self {
        Self {
            method,
            url,
            headers,
            body,
        }
    }

    /// The method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The address. Its path and query may hold secrets.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The body, exactly as it is sent.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The headers so far.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The headers, for values that are no secret, such as a date.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.headers
    }

    /// Sets a header to a secret, which is then kept out of logs and error messages. White space
    /// around it, such as the line break at the end of a file, is left off.
    ///
    /// ```
    /// # use toolrack_http::OutgoingRequest;
    /// # let url = "https://example.com".parse().unwrap();
    /// # let mut request = OutgoingRequest::new(http::Method::GET, url, Default::default(), "".into());
    /// request.set_header("x-team", &"Zürich\n".into())?;
    /// assert_eq!(request.headers()["x-team"], "Zürich");
    /// # Ok::<(), toolrack_core::Error>(())
    /// ```
    pub fn set_header(&mut self, name: &str, secret: &Secret) -> Result<()> {
        let invalid = |message| Error::new(ErrorKind::InvalidConfig, message);
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| invalid(format!("{name:?} is not a valid header name")))?;
        let mut value =
            HeaderValue::from_bytes(secret.expose().trim().as_bytes()).map_err(|_| {
                invalid(format!(
                    "the header `{name}` has a line break or control character in it"
                ))
            })?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }

    /// [`set_header`](Self::set_header), in the shape that [`signer_fn`] wants.
    pub fn with_header(mut self, name: &str, secret: &Secret) -> Result<Self> {
        self.set_header(name, secret).map(|()| self)
    }
}

/// Shows the method and the host, since any other part may hold a secret.
impl fmt::Debug for OutgoingRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutgoingRequest")
            .field("method", &self.method)
            .field("host", &self.url.host_str())
            .finish_non_exhaustive()
    }
}
