//! Stands where an identity provider would, so that the example needs no other program. It knows
//! one client, `clerk`, and its tokens last two seconds.

use anyhow::Context;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Form, Json, routing};
use jsonwebtoken::{EncodingKey, Header};
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use toolrack_auth_jwt::{Expected, Jwt};
use toolrack_core::{Plugin, Result, Secret, Setup, async_trait};
use toolrack_http::Route;

const LIFETIME_SECONDS: u64 = 2;

#[derive(Clone)]
pub(crate) struct Issuer {
    client_secret: Secret,
    signing_key: Secret,
}

#[derive(Deserialize)]
struct TokenRequest {
    client_id: String,
    client_secret: Secret,
}

impl Issuer {
    pub(crate) fn new(client_secret: Secret) -> anyhow::Result<Self> {
        let mut random = [0; 32];
        aws_lc_rs::rand::fill(&mut random)
            .ok()
            .context("no random numbers")?;
        let signing_key = random.map(|byte| format!("{byte:02x}")).concat().into();
        Ok(Self {
            client_secret,
            signing_key,
        })
    }

    /// The strategy that accepts this issuer's tokens.
    pub(crate) fn tokens(&self) -> Result<Jwt> {
        Jwt::shared_secret(self.signing_key.clone(), Expected::issuer("shop"))
    }

    fn issue(&self) -> jsonwebtoken::errors::Result<String> {
        let expiry = jsonwebtoken::get_current_timestamp() + LIFETIME_SECONDS;
        let claims = json!({"iss": "shop", "sub": "clerk", "exp": expiry});
        let key = EncodingKey::from_secret(self.signing_key.expose().as_bytes())?;
        jsonwebtoken::encode(&Header::default(), &claims, &key)
    }
}

async fn token(
    State(issuer): State<Issuer>,
    Form(request): Form<TokenRequest>,
) -> (StatusCode, Json<Value>) {
    let [given, known] =
        [&request.client_secret, &issuer.client_secret].map(|it| it.expose().as_bytes());
    if request.client_id != "clerk" || given.ct_ne(known).into() {
        return (
            StatusCode::UNAUTHORIZED,
            Json(json!({"error": "invalid_client"})),
        );
    }
    let Ok(token) = issuer.issue() else {
        return (
            StatusCode::INTERNAL_SERVER_ERROR,
            Json(json!({"error": "server_error"})),
        );
    };
    let answer =
        json!({"access_token": token, "token_type": "Bearer", "expires_in": LIFETIME_SECONDS});
    (StatusCode::OK, Json(answer))
}

#[async_trait]
impl Plugin for Issuer {
    fn name(&self) -> &str {
        "issuer"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        let service = routing::post(token).with_state::<()>(self.clone());
        setup.contribute(Route::new("/token", service).public());
        Ok(())
    }
}
