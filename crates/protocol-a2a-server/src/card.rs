//! The agent card.

use std::collections::HashMap;

use a2a::{
    AgentCapabilities, AgentCard, AgentInterface, AgentSkill, ApiKeySecurityScheme,
    HttpAuthSecurityScheme, SecurityScheme,
};
use http::header::{AUTHORIZATION, CACHE_CONTROL, HOST};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use toolrack_agent::RuntimeExt;
use toolrack_core::{Json, Result};
use toolrack_http::{Auth, Body, respond};
use toolrack_protocol_a2ui::A2ui;

use crate::a2ui;
use crate::server::Server;

pub(crate) fn answer(server: &Server, request: &Request<Body>) -> Response<Body> {
    if let Some(refusal) = server.refusal(request.extensions().get()) {
        return refusal;
    }
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return respond::only(Method::GET);
    }
    let url = server
        .settings
        .url
        .clone()
        .unwrap_or_else(|| origin(request) + &server.settings.path);
    let Ok(card) = card(server, url) else {
        return respond::text(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping");
    };
    let mut response = respond::json(&card);
    // A shared cache would give one request's `X-Forwarded-Proto` to everyone.
    let cache = HeaderValue::from_static("private, max-age=300");
    response.headers_mut().insert(CACHE_CONTROL, cache);
    response
}

/// The host has checked the name against its `allowed_hosts`.
fn origin(request: &Request<Body>) -> String {
    let header = |name| request.headers().get(name)?.to_str().ok();
    let authority = request
        .uri()
        .authority()
        .map(|authority| authority.as_str());
    let host = authority.or(header(HOST.as_str())).unwrap_or("localhost");
    let scheme = header("x-forwarded-proto").or(request.uri().scheme_str());
    match scheme.is_some_and(|scheme| scheme.starts_with("https")) {
        true => format!("https://{host}"),
        false => format!("http://{host}"),
    }
}

fn card(server: &Server, url: String) -> Result<Json> {
    let name = &server.settings.agent;
    let profile = server.runtime.profile(name)?;
    let description = profile
        .description()
        .map_or_else(|| format!("The agent `{name}`."), str::to_owned);
    let (text, data) = ("text/plain".to_owned(), "application/json".to_owned());
    let schemes: Vec<_> = Auth::credential_headers(&server.runtime)
        .iter()
        .map(scheme)
        .collect();
    let requirements = schemes
        .iter()
        .map(|(name, _)| HashMap::from([(name.clone(), Vec::new())]));
    let has_auth = !schemes.is_empty();
    Json::new(&AgentCard {
        name: name.clone(),
        version: server.settings.version.clone(),
        supported_interfaces: vec![AgentInterface::new(url, "JSONRPC")],
        capabilities: AgentCapabilities {
            streaming: Some(true),
            push_notifications: Some(false),
            extensions: A2ui::is_used_in(&server.runtime).then(|| vec![a2ui::extension()]),
            extended_agent_card: Some(false),
        },
        default_output_modes: vec![profile.output_schema().map_or(&text, |_| &data).clone()],
        default_input_modes: vec![text, data],
        // The card may be public, so it lists none of the agent's tools and skills.
        skills: vec![AgentSkill {
            id: name.clone(),
            name: name.clone(),
            description: match profile.input_schema() {
                Some(schema) => {
                    format!("{description}\n\nSend one part that fits this JSON Schema: {schema}")
                }
                None => description.clone(),
            },
            tags: vec![name.clone()],
            examples: None,
            input_modes: None,
            output_modes: None,
            security_requirements: None,
        }],
        description,
        provider: None,
        documentation_url: None,
        icon_url: None,
        security_requirements: has_auth.then(|| requirements.collect()),
        security_schemes: has_auth.then(|| schemes.into_iter().collect()),
        signatures: None,
    })
}

fn scheme(header: &HeaderName) -> (String, SecurityScheme) {
    if header == AUTHORIZATION {
        let bearer = HttpAuthSecurityScheme {
            scheme: "Bearer".to_owned(),
            description: None,
            bearer_format: None,
        };
        return ("bearer".to_owned(), SecurityScheme::HttpAuth(bearer));
    }
    let key = ApiKeySecurityScheme {
        location: "header".to_owned(),
        name: header.to_string(),
        description: None,
    };
    (header.to_string(), SecurityScheme::ApiKey(key))
}
