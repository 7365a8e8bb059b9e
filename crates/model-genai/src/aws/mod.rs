//! Bedrock with IAM credentials: keeping them fresh, and signing with them.

mod chain;
mod region;
mod system;

use std::fmt;
use std::time::{Duration, Instant};

use reqsign_aws_v4::{
    Credential, PayloadChecksumMode, PayloadHash, PercentEncodingMode, RequestSigner,
    UriPathNormalizationMode,
};
use reqsign_core::hash::hex_sha256;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, SignRequest, SigningCredential};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqwest::{Request, RequestBuilder};
use tokio::sync::Mutex;
use toolrack_agent::ModelFailure;
use toolrack_core::{Error, ErrorKind, Secret};

use self::chain::Chain;
pub(crate) use self::region::region_of;
use crate::failure::Failures;

/// How long credentials must still last for reqsign to sign with them.
const LAST_USE: Duration = Duration::from_secs(10);

/// What the user chose, in place of what the environment says.
#[derive(Debug, Clone, Default)]
pub(crate) struct AwsSettings {
    pub(crate) profile: Option<String>,
    pub(crate) region: Option<String>,
}

impl AwsSettings {
    pub(crate) fn is_set(&self) -> bool {
        self.profile.is_some() || self.region.is_some()
    }
}

pub(crate) struct Iam {
    region: String,
    chain: Chain,
    /// When the last fetch ended, and how. It stays locked during a fetch.
    fetched: Mutex<Option<(Instant, Result<Credential, ModelFailure>)>>,
}

impl Iam {
    pub(crate) fn new(profile: Option<String>, region: String) -> Self {
        Self {
            chain: Chain::new(profile, region.clone()),
            region,
            fetched: Mutex::default(),
        }
    }

    /// Signs `request`, and tells `failures` which secrets the answer might quote.
    pub(crate) async fn sign(
        &self,
        request: RequestBuilder,
        failures: &mut Failures,
    ) -> Result<RequestBuilder, ModelFailure> {
        let credential = self.credential(failures).await?;
        let secrets = credential.session_token.iter();
        let secrets = secrets.chain([&credential.secret_access_key]);
        failures.signed_with(secrets.map(|secret| Secret::from(secret.as_str())));

        let (client, request) = request.build_split();
        let mut request = request.map_err(|error| failures.transport(error.into()))?;
        let signed = self.add_signature(&mut request, &credential).await;
        signed.map_err(|error| {
            let message = format!("cannot sign with these AWS credentials: {error}");
            Error::new(ErrorKind::AuthFailed, message)
        })?;
        Ok(RequestBuilder::from_parts(client, request))
    }

    /// Has the next request fetch credentials again.
    pub(crate) async fn invalidate(&self) {
        *self.fetched.lock().await = None;
    }

    async fn credential(&self, failures: &Failures) -> Result<Credential, ModelFailure> {
        let asked = Instant::now();
        let mut fetched = self.fetched.lock().await;
        // Requests that waited for a fetch share its outcome, even a failure. `is_valid` turns
        // false two minutes before the credentials expire.
        if let Some((ended, outcome)) = &*fetched
            && (*ended > asked || outcome.as_ref().is_ok_and(Credential::is_valid))
        {
            return outcome.clone();
        }
        let outcome = self.chain.fetch().await.or_else(|error| match &*fetched {
            Some((_, Ok(old))) if old.is_valid_at(Timestamp::now() + LAST_USE) => Ok(old.clone()),
            _ => Err(failures.no_credentials(error.is_retryable(), &error.to_string())),
        });
        *fetched = Some((Instant::now(), outcome.clone()));
        outcome
    }

    async fn add_signature(
        &self,
        request: &mut Request,
        credential: &Credential,
    ) -> reqsign_core::Result<()> {
        let body = request.body().and_then(|body| body.as_bytes());
        let hash = hex_sha256(&RustCryptoProvider, body.unwrap_or_default())?;
        let head = http::Request::post(request.url().as_str()).extension(PayloadHash::new(hash)?);
        let (mut head, ()) = head.body(())?.into_parts();
        head.headers = request.headers().clone();
        // reqsign's defaults are those of S3, which differs from every other service.
        let signer = RequestSigner::new("bedrock", &self.region)
            .with_percent_encoding_mode(PercentEncodingMode::Double)
            .with_uri_path_normalization_mode(UriPathNormalizationMode::Enabled)
            .with_payload_checksum_mode(PayloadChecksumMode::NoHeader);
        let context = Context::new().with_crypto(RustCryptoProvider);
        signer
            .sign_request(&context, &mut head, Some(credential), None)
            .await?;
        *request.headers_mut() = head.headers;
        Ok(())
    }
}

impl fmt::Debug for Iam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iam")
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}
