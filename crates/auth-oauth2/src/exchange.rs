//! One token request and its answer.

use std::pin::Pin;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use jsonwebtoken::Algorithm;
use oauth2::basic::{BasicErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType};
use oauth2::{
    AccessToken, AuthType, ClientId, ClientSecret, HttpRequest, HttpResponse, RefreshToken,
    RequestTokenError, Scope, StandardRevocableToken, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_net::Request;
use url::{Url, form_urlencoded};

use crate::assertion::{PrivateKey, thumbprint};
use crate::discovery::{IssuerMetadata, Resource};
use crate::refusal::Attempt;
use crate::settings::{AuthMethod, Proof, Settings};
use crate::transport::Target;

const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

/// What issuers give as a bearer token's `token_type`. The second is Apigee's.
const BEARER_NAMES: [&str; 3] = ["Bearer", "BearerToken", ""];

type OAuthClient = oauth2::Client<
    BasicErrorResponse,
    Answer,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicErrorResponse,
>;

/// Boxed, since the compiler cannot otherwise see through the oauth2 crate that it is `Send`.
type SendFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A token endpoint, and what was learnt on the way to it.
pub(crate) struct Endpoint {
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
    endpoint: &Endpoint,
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
            endpoint.other_grant(&fields).await?
        }
    };

    if let Some(kind) = &answer.token_type
        && !BEARER_NAMES
            .iter()
            .any(|name| kind.eq_ignore_ascii_case(name))
    {
        return Err(endpoint.malformed("a `token_type` other than Bearer"));
    }
    let token = answer.access_token().secret().trim();
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .ok()
        .filter(|_| !token.is_empty())
        .ok_or_else(|| endpoint.malformed("an `access_token` that no header can carry"))?;
    header.set_sensitive(true);
    Ok(Token {
        header: Some(header),
        resource: endpoint.resource.as_ref().map(|it| it.url.clone()),
        requested_at,
        lifetime: answer.expires_in().unwrap_or(settings.default_lifetime),
    })
}

impl Endpoint {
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

    fn auth_type(&self, settings: &Settings) -> AuthType {
        let offers = |name| {
            self.metadata
                .auth_methods
                .iter()
                .flatten()
                .any(|it| it == name)
        };
        let only_post = offers("client_secret_post") && !offers("client_secret_basic");
        match settings.auth_method {
            Some(AuthMethod::Post) => AuthType::RequestBody,
            None if only_post => AuthType::RequestBody,
            Some(AuthMethod::Basic) | None => AuthType::BasicAuth,
        }
    }

    async fn client_credentials(
        &self,
        settings: &Settings,
        secret: Option<&Secret>,
        fields: &[(&str, &str)],
    ) -> Result<Answer> {
        let mut client = OAuthClient::new(ClientId::new(settings.client_id.clone()))
            .set_token_uri(TokenUrl::from_url(self.target.url.clone()))
            .set_auth_type(self.auth_type(settings));
        if let Some(secret) = secret {
            client = client.set_client_secret(ClientSecret::new(secret.expose().to_owned()));
        }
        let mut request = client.exchange_client_credentials();
        for &(name, value) in fields {
            request = request.add_extra_param(name, value);
        }
        let send = |request: HttpRequest| -> SendFuture<'static, Result<HttpResponse>> {
            let (head, body) = request.into_parts();
            let answer = self.post(head.headers, body, settings.proof, secret);
            Box::pin(async move { answer.await.map(HttpResponse::new) })
        };
        let answer: SendFuture<'_, _> = Box::pin(request.request_async(&send));
        answer.await.map_err(|error| match error {
            RequestTokenError::Request(error) => error,
            // The others hold the body, and with it perhaps a token.
            _ => self.malformed("no `access_token`"),
        })
    }

    /// The oauth2 crate has no way to name another grant.
    async fn other_grant(&self, fields: &[(&str, &str)]) -> Result<Answer> {
        let headers = [
            (ACCEPT, "application/json"),
            (CONTENT_TYPE, "application/x-www-form-urlencoded"),
        ];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        let body = self
            .post(
                HeaderMap::from_iter(headers),
                form.into(),
                Proof::Assertion,
                None,
            )
            .await?;
        serde_json::from_slice(&body).map_err(|_| self.malformed("no `access_token`"))
    }

    /// The body of an answer that is not a refusal.
    fn post(
        &self,
        mut headers: HeaderMap,
        form: Vec<u8>,
        proof: Proof,
        secret: Option<&Secret>,
    ) -> SendFuture<'static, Result<Vec<u8>>> {
        if let Some(basic) = headers.get_mut(AUTHORIZATION) {
            basic.set_sensitive(true);
        }
        let attempt = Attempt {
            request: Request {
                method: Method::POST,
                url: self.target.url.clone(),
                headers,
                body: form.into(),
            },
            target: self.target.clone(),
            proof,
            secret: secret.cloned(),
        };
        Box::pin(async move {
            let answer = attempt.target.send(attempt.request.clone()).await;
            let (status, body) = answer.map_err(|failure| {
                let message = format!("the OAuth2 token endpoint {}", failure.text());
                Error::new(ErrorKind::ServerUnavailable, message)
            })?;
            attempt.check(status, &body)?;
            Ok(body.into())
        })
    }

    fn malformed(&self, fault: &str) -> Error {
        let url = &self.target.name;
        let message = format!("the OAuth2 token endpoint {url} answers with {fault}");
        Error::new(ErrorKind::ServerUnavailable, message)
    }
}

/// A token response as issuers write it, which the oauth2 crate's own type would often refuse.
#[derive(Debug, Deserialize, Serialize)]
struct Answer {
    access_token: AccessToken,
    token_type: Option<String>,
    #[serde(default)]
    expires_in: Value,
}

impl TokenResponse for Answer {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        let seconds: f64 = match &self.expires_in {
            Value::String(text) => text.trim().parse().ok()?,
            number => number.as_f64()?,
        };
        Duration::try_from_secs_f64(seconds.max(0.0)).ok()
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        None
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}
