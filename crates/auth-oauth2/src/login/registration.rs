//! Getting a client id: the user's, or else a new one (RFC 7591).
//!
//! Each log-in registers anew. An issuer that has forgotten a client shows the person an error page
//! and tells us nothing, so a kept registration could leave them unable to log in at all.

use oauth2::ClientSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use toolrack_core::Result;

use super::client::{Client, STEP_TIMEOUT, endpoint, within};
use super::provider::Provider;
use crate::AuthMethod;
use crate::settings::invalid;

const BASIC: &str = "client_secret_basic";

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<ClientSecret>,
    token_endpoint_auth_method: Option<String>,
}

impl Provider<'_> {
    /// `flow` is what a registration says about the grant that is to be used.
    pub(super) async fn client(&self, flow: Value) -> Result<Client> {
        let (settings, metadata) = (&self.account.settings, &self.metadata);
        let can_register = metadata.has("registration_endpoint");
        let is_unread_document = |id: &String| {
            id.starts_with("https://")
                && settings.client_secret.is_none()
                && !metadata.affirms("client_id_metadata_document_supported")
        };
        match &settings.client_id {
            Some(id) if !(can_register && is_unread_document(id)) => Ok(Client {
                id: id.clone(),
                secret: match &settings.client_secret {
                    Some(source) => Some(ClientSecret::new(source.read().await?.expose().into())),
                    None => None,
                },
                basic: metadata.auth_method() == AuthMethod::Basic,
            }),
            _ if can_register => {
                within(STEP_TIMEOUT, "the OAuth2 issuer", self.register(flow)).await
            }
            _ => Err(invalid(
                "the issuer lets no client register itself; register one with it, and give its id \
                 as `login = { client_id = \"…\" }`",
            )),
        }
    }

    async fn register(&self, mut request: Value) -> Result<Client> {
        let metadata = &self.metadata;
        let methods = ["none", BASIC, "client_secret_post"].into_iter();
        let mut methods = methods.filter(|method| metadata.offers_auth_method(method));
        let method = methods.next().unwrap_or("none");
        request["client_name"] = json!("toolrack");
        request["application_type"] = json!("native");
        request["token_endpoint_auth_method"] = json!(method);
        // Some issuers grant only what was registered, and some register only what they list.
        let listed = metadata.scopes();
        let is_listed = |scope| listed.as_ref().is_none_or(|listed| listed.has(scope));
        if !self.scope.is_empty() && self.scope.iter().all(is_listed) {
            request["scope"] = json!(self.scope);
        }

        let url = self.link("registration_endpoint")?;
        let endpoint = endpoint("registration", &url, &self.account.transport)?;
        let answer = endpoint.post("application/json", request.to_string());
        let registered: Registered = answer.await.map_err(|error| {
            error.context("no client was registered, so `login` may need a `client_id`")
        })?;
        let granted = registered.token_endpoint_auth_method.as_deref();
        let is_used =
            |secret: &ClientSecret| granted != Some("none") && !secret.secret().is_empty();
        Ok(Client {
            id: registered.client_id,
            secret: registered.client_secret.filter(is_used),
            basic: granted.unwrap_or(method) == BASIC,
        })
    }
}
