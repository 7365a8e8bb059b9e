//! The body of requests and responses.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use toolrack_core::{Error, ErrorKind, Result};

use crate::BoxError;

/// The body of a request or a response: bytes in hand, or a stream.
///
/// ```
/// use toolrack_http::Body;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// assert_eq!(Body::from("hello").bytes().await?, "hello");
/// # Ok(())
/// # }
/// ```
pub struct Body(Source);

enum Source {
    Whole(Bytes),
    Stream(UnsyncBoxBody<Bytes, Error>),
}

impl Body {
    /// A body with nothing in it.
    pub fn empty() -> Self {
        Bytes::new().into()
    }

    /// Wraps any other body.
    pub fn new<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        // One of ours is passed on as it is, so that each layer does not box it again.
        let mut body = Some(body);
        if let Some(ours) = (&mut body as &mut dyn Any).downcast_mut::<Option<Self>>() {
            return ours.take().unwrap_or_default();
        }
        body.map_or_else(Self::empty, |body| {
            Self(Source::Stream(body.map_err(unreadable).boxed_unsync()))
        })
    }

    /// Reads the body to its end. A request's body is bounded in size and time by the host.
    pub async fn bytes(self) -> Result<Bytes> {
        match self.0 {
            Source::Whole(bytes) => Ok(bytes),
            // Not `collect`, whose list of one-byte chunks would be 32 times their size.
            Source::Stream(mut stream) => {
                let mut all = Vec::new();
                while let Some(frame) = stream.frame().await {
                    all.extend_from_slice(&frame?.into_data().unwrap_or_default());
                }
                Ok(all.into())
            }
        }
    }

    /// The bytes in hand, unless this is a stream.
    pub(crate) fn whole(&self) -> Option<&Bytes> {
        match &self.0 {
            Source::Whole(bytes) => Some(bytes),
            Source::Stream(_) => None,
        }
    }
}

fn unreadable(cause: impl Into<BoxError>) -> Error {
    match cause.into().downcast::<Error>() {
        Ok(ours) => *ours,
        Err(cause) => {
            Error::new(ErrorKind::Other, "the body broke off").with_source(cause as BoxError)
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        match &mut self.0 {
            Source::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Source::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Source::Stream(stream) => Pin::new(stream).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Source::Whole(bytes) => bytes.is_empty(),
            Source::Stream(stream) => stream.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Source::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Source::Stream(stream) => stream.size_hint(),
        }
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::empty()
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self(Source::Whole(bytes))
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl From<&'static str> for Body {
    fn from(text: &'static str) -> Self {
        Bytes::from(text).into()
    }
}

/// Leaves out the contents, which may hold secrets.
impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
