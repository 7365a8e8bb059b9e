//! An issuer's metadata (RFC 8414, OpenID Connect) and a protected resource's (RFC 9728).

use serde::Deserialize;
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_net::shown;
use url::Url;

use crate::AuthMethod;
use crate::challenge::Challenge;
use crate::transport::{FetchError, Target, Transport};

const MAX_QUOTED_BYTES: usize = 300;

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

#[derive(Clone)]
pub(crate) struct Issuer {
    /// As written, since parsing adds a slash.
    name: String,
    url: Url,
}

#[derive(Default, Deserialize)]
pub(crate) struct IssuerMetadata {
    pub(crate) issuer: Option<String>,
    pub(crate) token_endpoint: Option<String>,
    #[cfg(feature = "resource-server")]
    pub(crate) jwks_uri: Option<String>,
    #[serde(rename = "token_endpoint_auth_methods_supported")]
    pub(crate) auth_methods: Option<Vec<String>>,
    #[serde(rename = "token_endpoint_auth_signing_alg_values_supported")]
    pub(crate) algorithms: Option<Vec<String>>,
    /// What only a log-in needs. It is not typed, so that an odd value spoils nothing else.
    #[cfg(feature = "login")]
    #[serde(flatten)]
    pub(crate) rest: serde_json::Value,
}

impl IssuerMetadata {
    /// What is known without asking.
    pub(crate) fn of(issuer: Option<&Issuer>) -> Self {
        Self {
            issuer: issuer.map(|issuer| issuer.name.clone()),
            ..Self::default()
        }
    }

    pub(crate) fn offers_auth_method(&self, name: &str) -> bool {
        self.auth_methods.iter().flatten().any(|it| it == name)
    }

    /// Where a client's secret goes, unless the user says.
    pub(crate) fn auth_method(&self) -> AuthMethod {
        let offers = |name| self.offers_auth_method(name);
        match offers("client_secret_post") && !offers("client_secret_basic") {
            true => AuthMethod::Post,
            false => AuthMethod::Basic,
        }
    }
}

impl Issuer {
    pub(crate) fn configured(name: &str, transport: &Transport) -> Result<Self> {
        let url = transport.configured("`issuer`", name)?;
        let name = name.trim().to_owned();
        Ok(Self { name, url })
    }

    /// The metadata, from the first of the well-known places that has this issuer's and
    /// `suffices`. Failing that, it is one that does not, so that the caller can say what it lacks.
    pub(crate) async fn metadata(
        &self,
        transport: &Transport,
        suffices: fn(&IssuerMetadata) -> bool,
    ) -> Result<IssuerMetadata> {
        let path = self.url.path().trim_end_matches('/');
        let mut paths = vec![
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        paths.dedup();
        let (origin, mut failures) = (transport.target(self.url.clone())?, Vec::new());
        let mut lacking = None;
        for path in paths {
            let place = origin.sibling(at(&self.url, &path)).public();
            match place.get::<IssuerMetadata>().await {
                Ok(metadata) if self.is_named(metadata.issuer.as_deref()) => {
                    if suffices(&metadata) {
                        return Ok(metadata);
                    }
                    lacking = Some(metadata);
                }
                Ok(metadata) => failures.push(another_issuer(&place, metadata.issuer)),
                Err(failure) => failures.push(failure),
            }
        }
        lacking
            .filter(|_| !is_unavailable(&failures))
            .ok_or_else(|| not_found("the OAuth2 issuer", &failures, "check `issuer`"))
    }

    pub(crate) async fn token_endpoint(
        &self,
        transport: &Transport,
    ) -> Result<(Target, IssuerMetadata)> {
        let metadata = self
            .metadata(transport, |it| it.token_endpoint.is_some())
            .await?;
        let url = self.link(
            "token_endpoint",
            metadata.token_endpoint.as_deref(),
            transport,
        )?;
        Ok((transport.target(url)?.public(), metadata))
    }

    /// The refusal to send credentials to an issuer that only the server has named.
    pub(crate) fn unconfirmed(&self, scope: Option<&str>) -> Error {
        let mut lines = line("issuer", &self.name);
        if let Some(scope) = scope.filter(|scope| !scope.is_empty()) {
            lines = format!("{lines} and {}", line("scope", scope));
        }
        let message = format!(
            "no OAuth2 `issuer` is set, so the server would choose who gets the credentials; if \
             the one that it names is yours, set {lines}, or trust any with `issuer = \"discover\"`"
        );
        Error::new(ErrorKind::InvalidConfig, message)
    }

    /// A URL in this issuer's metadata.
    pub(crate) fn link(&self, key: &str, url: Option<&str>, transport: &Transport) -> Result<Url> {
        let url = url.ok_or_else(|| {
            let message = format!("the metadata of {} has no `{key}`", shown(&self.url));
            Error::new(ErrorKind::InvalidConfig, message)
        })?;
        transport.discovered(key, url, &self.url)
    }

    fn is_named(&self, name: Option<&str>) -> bool {
        name.is_some_and(|name| same_issuer(name, &self.name))
    }
}

/// A final slash is let pass: it is the commonest slip, and the metadata is in the same place.
pub(crate) fn same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

/// What a server says about the tokens that it wants.
pub(crate) struct Resource {
    /// As written, to be sent as `resource`.
    pub(crate) name: String,
    pub(crate) url: Url,
    pub(crate) scope: Option<String>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

impl Resource {
    /// The server's name for itself or else its URL, for an issuer that it did not choose. It does
    /// not choose the scope either.
    pub(crate) async fn of(
        server: &Url,
        challenge: Option<&Challenge>,
        transport: &Transport,
    ) -> Self {
        match Self::discover(server, challenge, transport).await {
            Ok(Some((_, found))) => Self {
                scope: None,
                ..found
            },
            _ => Self::at(server),
        }
    }

    /// A server that says nothing about itself.
    pub(crate) fn at(server: &Url) -> Self {
        let url = at(server, server.path());
        Self {
            name: url.as_str().trim_end_matches('/').to_owned(),
            url,
            scope: None,
        }
    }

    /// `None` if the metadata is in no well-known place, and no 401 has said where it is yet.
    pub(crate) async fn discover(
        server: &Url,
        challenge: Option<&Challenge>,
        transport: &Transport,
    ) -> Result<Option<(Issuer, Self)>> {
        let mut places = vec![resource_metadata_url(server), at(server, RESOURCE_METADATA)];
        let mut failures = Vec::new();
        let named = challenge.and_then(|challenge| challenge.metadata_url.as_deref());
        match named.map(|url| transport.discovered("resource_metadata", url, server)) {
            Some(Ok(url)) => places.insert(0, url),
            // Behind TLS termination, a server may name its plain address by mistake.
            Some(Err(error)) => failures.push(FetchError::Absent(error.to_string())),
            None => {}
        }
        places.dedup();
        for place in places {
            let place = transport.target(place)?;
            let metadata = match place.get::<ResourceMetadata>().await {
                Ok(metadata) => metadata,
                Err(failure) => {
                    failures.push(failure);
                    continue;
                }
            };
            // Otherwise a server could have us fetch, and hand it, a token for another.
            let url = Url::parse(&metadata.resource).ok();
            let Some(url) = url.filter(|resource| covers(resource, server)) else {
                failures.push(another_resource(&place, &metadata.resource));
                continue;
            };
            let Some(name) = metadata.authorization_servers.into_iter().flatten().next() else {
                failures.push(FetchError::Absent(format!(
                    "{} names no issuer",
                    place.name
                )));
                continue;
            };
            let issuer = Issuer {
                url: transport.discovered("authorization_servers", &name, server)?,
                name,
            };
            let scope = challenge
                .and_then(|challenge| challenge.scope.clone())
                .or_else(|| Some(metadata.scopes_supported?.join(" ")));
            let name = metadata.resource;
            return Ok(Some((issuer, Self { name, url, scope })));
        }
        if challenge.is_none() && !is_unavailable(&failures) {
            return Ok(None);
        }
        let way_out = "check the server's URL, or set `issuer`";
        Err(not_found("the server's OAuth2 issuer", &failures, way_out))
    }
}

pub(crate) fn resource_metadata_url(resource: &Url) -> Url {
    let path = resource.path().trim_end_matches('/');
    at(resource, &format!("{RESOURCE_METADATA}{path}"))
}

/// Whether `url` is `resource` or lies under it.
pub(crate) fn covers(resource: &Url, url: &Url) -> bool {
    let rest = url
        .path()
        .strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == url.origin()
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `path` on the origin of `url`, with none of the keys that the rest of `url` may hold.
fn at(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    let _ = (url.set_username(""), url.set_password(None));
    url
}

/// A server's text, to be pasted into a config file where `${` reads secrets.
fn line(key: &str, value: &str) -> String {
    format!("`{key} = {value:?}`").replace("${", "$${")
}

/// An issuer's name is public: it is in each of its tokens. It has no log-in, query or fragment.
fn another_issuer(place: &Target, named: Option<String>) -> FetchError {
    let is_name = |name: &String| {
        name.len() <= MAX_QUOTED_BYTES
            && !name.contains(['@', '?', '#'])
            && Url::parse(name).is_ok()
    };
    let named = match named.filter(is_name) {
        Some(name) => format!("which {} would name", line("issuer", &name)),
        None => "without a valid name".to_owned(),
    };
    FetchError::Absent(format!("{} describes another issuer, {named}", place.name))
}

fn another_resource(place: &Target, named: &str) -> FetchError {
    let named = Url::parse(named).map_or_else(|_| "without a URL".to_owned(), |url| shown(&url));
    FetchError::Absent(format!(
        "{} describes another resource, {named}",
        place.name
    ))
}

fn is_unavailable(failures: &[FetchError]) -> bool {
    failures
        .iter()
        .any(|failure| matches!(failure, FetchError::Unavailable(_)))
}

fn not_found(what: &str, failures: &[FetchError], way_out: &str) -> Error {
    let tried = failures
        .iter()
        .map(FetchError::text)
        .collect::<Vec<_>>()
        .join("; ");
    let kind = if is_unavailable(failures) {
        ErrorKind::ServerUnavailable
    } else {
        ErrorKind::InvalidConfig
    };
    Error::new(kind, format!("{what} was not found ({tried}); {way_out}"))
}
