//! One request for a token in the client's own name.

use std::time::Duration;

use http::HeaderValue;
use jsonwebtoken::Algorithm;
use oauth2::{ClientId, ClientSecret, TokenResponse, TokenUrl};
use tokio::time::Instant;
use toolrack_core::{Result, Secret};
use url::{Url, form_urlencoded};

use crate::answer::{Answer, OAuthClient};
use crate::assertion::{PrivateKey, thumbprint};
use crate::discovery::{IssuerMetadata, Resource};
use crate::endpoint::Endpoint;
use crate::settings::{Proof, Settings};
use crate::transport::Target;

const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

/// A token endpoint, and what was learnt on the way to it.
pub(crate) struct TokenEndpoint {
    pub(crate) target: Target,
    pub(crate) metadata: IssuerMetadata,
    pub(crate) resource: Option<Resource>,
}

pub(crate) struct Token {
    /// `None` while only a 401 can tell where the server's metadata is.
    pub(crate) header: Option<HeaderValue>,
    /// The one resource that it may go to, unless the settings name the resource.
    pub(crate) resource: Option<Url>,
    pub(crate) requested_at: Instant,
    pub(crate) lifetime: Duration,
}

pub(crate) async fn exchange(
    settings: &Settings,
    endpoint: &TokenEndpoint,
    credential: &Secret,
) -> Result<Token> {
    let requested_at = Instant::now();
    let mut fields = endpoint.fields(settings);
    let answer = match settings.proof {
        Proof::Secret => {
            endpoint
                .client_credentials(settings, Some(credential), &fields)
                .await?
        }
        Proof::PrivateKey | Proof::ClientAssertion => {
            let assertion = match settings.proof {
                Proof::PrivateKey => endpoint.sign_assertion(settings, credential).await?,
                _ => credential.clone(),
            };
            fields.push(("client_assertion_type", JWT_ASSERTION));
            fields.push(("client_assertion", assertion.expose()));
            endpoint.client_credentials(settings, None, &fields).await?
        }
        Proof::Assertion => {
            fields.push(("grant_type", JWT_BEARER_GRANT));
            fields.push(("client_id", &settings.client_id));
            fields.push(("assertion", credential.expose()));
            endpoint.other_grant(settings, &fields).await?
        }
    };

    let header = answer.header();
    let header = header.map_err(|fault| endpoint.asked(settings, None).malformed(fault))?;
    Ok(Token {
        header: Some(header),
        resource: endpoint.resource.as_ref().map(|it| it.url.clone()),
        requested_at,
        lifetime: answer.expires_in().unwrap_or(settings.default_lifetime),
    })
}

impl TokenEndpoint {
    fn fields<'a>(&'a self, settings: &'a Settings) -> Vec<(&'a str, &'a str)> {
        let found = self.resource.as_ref();
        let scope = settings
            .scope
            .as_deref()
            .or_else(|| found?.scope.as_deref());
        let resource = settings.resource.as_deref().or_else(|| Some(&found?.name));
        let named = [
            ("scope", scope),
            ("audience", settings.audience.as_deref()),
            ("resource", resource),
        ];
        let extra = settings.fields.iter();
        named
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
            .chain(extra.map(|(name, value)| (name.as_str(), value.expose())))
            .collect()
    }

    async fn sign_assertion(&self, settings: &Settings, pem: &Secret) -> Result<Secret> {
        let (thumbprint, issuer, preferred) = match &settings.certificate {
            // Entra's form, whose audience is the token endpoint.
            Some(source) => (
                Some(thumbprint(&source.read().await?)?),
                None,
                Algorithm::PS256,
            ),
            None => (None, self.metadata.issuer.as_deref(), Algorithm::RS256),
        };
        let audience = settings.assertion_audience.as_deref().or(issuer);
        let audience = audience.unwrap_or(self.target.url.as_str());
        let offered = self.metadata.algorithms.as_deref().unwrap_or_default();
        PrivateKey::parse(pem)?
            .choosing_from(offered, preferred)
            .assert(
                &settings.client_id,
                audience,
                settings.key_id.as_deref(),
                thumbprint,
            )
    }

    fn asked(&self, settings: &Settings, secret: Option<&Secret>) -> Endpoint {
        Endpoint {
            target: self.target.clone(),
            role: "token",
            proof: Some(settings.proof),
            secret: secret.cloned(),
        }
    }

    async fn client_credentials(
        &self,
        settings: &Settings,
        secret: Option<&Secret>,
        fields: &[(&str, &str)],
    ) -> Result<Answer> {
        let method = settings.auth_method.unwrap_or(self.metadata.auth_method());
        let mut client = OAuthClient::new(ClientId::new(settings.client_id.clone()))
            .set_token_uri(TokenUrl::from_url(self.target.url.clone()))
            .set_auth_type(method.auth_type());
        if let Some(secret) = secret {
            client = client.set_client_secret(ClientSecret::new(secret.expose().to_owned()));
        }
        let mut request = client.exchange_client_credentials();
        for &(name, value) in fields {
            request = request.add_extra_param(name, value);
        }
        let endpoint = self.asked(settings, secret);
        let send = |request| endpoint.send(request);
        endpoint
            .answer(Box::pin(request.request_async(&send)))
            .await
    }

    /// The oauth2 crate has no way to name another grant.
    async fn other_grant(&self, settings: &Settings, fields: &[(&str, &str)]) -> Result<Answer> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        let endpoint = self.asked(settings, None);
        endpoint
            .post("application/x-www-form-urlencoded", form)
            .await
    }
}
