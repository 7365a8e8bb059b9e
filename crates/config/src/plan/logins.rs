//! Giving each HTTP server of a plan its log-in.

use std::sync::Arc;

use toolrack_auth_oauth2::{
    EncryptedTokens, Login, LoginBuilder, LoginStatus, SecretSource, TokenFolder, TokenStore,
};
use toolrack_core::{CredentialProvider, Result, Secret, Store, async_trait, text};
use toolrack_http::Signer;
use toolrack_protocol_mcp_client::{Server, clean_name};

use super::{Plan, PlannedServer};
use crate::file::invalid;
use crate::sections::ServerSection;
use crate::text::{Expander, Text};
use crate::{Config, Scope, imports};

/// A planned server's log-in.
pub(super) struct PlannedLogin {
    pub(super) login: Result<Login>,
    /// False if the server's own credentials win.
    pub(super) is_used: bool,
}

impl Config {
    /// Keeps log-ins in `store`, in place of the user's state folder or what `[login]` says.
    #[must_use]
    pub fn token_store(mut self, store: impl TokenStore) -> Self {
        self.token_store = Some(Arc::new(store));
        self
    }
}

impl Plan {
    /// The log-in of `server`, to make, end or look at. It starts nothing.
    ///
    /// ```no_run
    /// use toolrack_config::{Config, Scope};
    ///
    /// # async fn example() -> toolrack_core::Result<()> {
    /// let plan = Config::load("toolrack.toml")?.plan(&Scope::all()).await?;
    /// let pending = plan.login("tracker")?.with_browser().await?;
    /// println!("Open {}", pending.url());
    /// pending.finish().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn login(&self, server: &str) -> Result<Login> {
        let name = clean_name(server);
        let planned = self.servers.iter().find(|it| it.name == name);
        let planned = planned.ok_or_else(|| invalid(format!("there is no server `{name}`")))?;
        planned.server.as_ref().map_err(Clone::clone)?;
        let Some(PlannedLogin { login, is_used }) = &planned.login else {
            let message = format!("server `{name}` has no `url`, and so no log-in");
            return Err(invalid(message));
        };
        if !is_used {
            tracing::warn!(
                "server `{name}` has an `authorization` header or `oauth2`, which wins over a log-in"
            );
        }
        login.clone()
    }
}

impl PlannedServer {
    /// The log-in that signs its requests.
    fn used_login(&self) -> Option<&Login> {
        let planned = self.login.as_ref().filter(|it| it.is_used)?;
        planned.login.as_ref().ok()
    }

    /// It waits for a refresh, which an attempt to connect may have left behind when it was dropped.
    pub(super) async fn login_status(&self) -> Option<LoginStatus> {
        let login = self.used_login()?;
        login.flush().await;
        login.status().await.ok()?
    }
}

pub(super) async fn add(
    mut plan: Plan,
    config: &Config,
    scope: &Scope,
    store: Option<Arc<dyn Store>>,
) -> Result<Plan> {
    let store = config.open_store.clone().or(store);
    let tokens: Option<Arc<dyn TokenStore>> = match (&config.document.login, store) {
        _ if config.token_store.is_some() => config.token_store.clone(),
        (Some(section), Some(store)) => {
            let key = secret(&section.value.key, &config.expander);
            Some(Arc::new(EncryptedTokens::new(store, key)))
        }
        _ => None,
    };
    for (place, planned) in plan.servers.iter_mut().enumerate() {
        let Some((server, url)) = planned.server.iter().find_map(|it| Some((it, it.url()?))) else {
            continue;
        };
        let mut owners = plan.grants.iter().filter(|_| planned.inline);
        let owner = owners.find_map(|(agent, places)| places.contains(&place).then_some(&**agent));
        let command = command(config, scope, server, owner);
        let builder = tokens
            .iter()
            .cloned()
            .fold(Login::builder(url.clone()), LoginBuilder::store);
        match set_up(config, server, builder.command(command), planned.inline).await {
            Ok(login) => planned.login = Some(login),
            Err(error) => planned.server = Err(error.context(format!("server `{}`", planned.name))),
        }
        if let (Some(login), Ok(server)) = (planned.used_login().cloned(), &mut planned.server) {
            *server = server.clone().signer(login);
        }
    }
    Ok(plan)
}

/// What to keep tools from changing: whoever can, can have a refresh token sent anywhere.
pub(super) fn folder() -> Option<std::path::PathBuf> {
    Some(TokenFolder::of_user().ok()?.path().to_owned())
}

async fn set_up(
    config: &Config,
    server: &Server,
    mut builder: LoginBuilder,
    is_inline: bool,
) -> Result<PlannedLogin> {
    let (name, expand) = (server.name(), &config.expander);
    let mut sections = config.document.servers.iter();
    let section = sections.find(|(key, _)| !is_inline && clean_name(key) == name);
    let section = section.map(|(_, section)| &section.value);
    let is_imported = section.is_none_or(ServerSection::is_adjustment);
    if let Some(entry) = config
        .imported()
        .await?
        .entries
        .get(name)
        .filter(|_| is_imported)
    {
        let settings = imports::with_variables(entry, expand, |it, lookup| it.login_with(lookup));
        match settings.await {
            Ok(settings) => builder = settings.into_iter().fold(builder, with_setting),
            // The server may do without a log-in, or have one already.
            Err(error) => tracing::warn!("{error}; its settings for a log-in are left out"),
        }
    }
    let mut is_used = !server.has_authorization();
    if let Some(section) = section {
        // Its own signers, such as that of a header which rotates, are no reason to doubt.
        is_used = !section.has_authorization(expand).await? && !server.has_header("authorization");
        builder = with_section(builder, section, expand).await?;
    }
    match builder.build() {
        Err(error) if section.is_some_and(|it| it.login.is_some()) => Err(error.context("`login`")),
        login => Ok(PlannedLogin { login, is_used }),
    }
}

async fn with_section(
    mut builder: LoginBuilder,
    server: &ServerSection,
    expand: &Expander,
) -> Result<LoginBuilder> {
    if let Some(pem) = expand.file_at(&server.ca_file).await? {
        builder = builder.ca_certificate(pem);
    }
    let Some(section) = &server.login else {
        return Ok(builder);
    };
    for (key, text) in section.strings() {
        builder = with_setting(builder, (key, expand.text(text).await?.into()));
    }
    if let Some(text) = &section.client_secret {
        builder = builder.client_secret(secret(text, expand));
    }
    let ports = section.redirect_port.into_iter();
    Ok(ports.fold(
        builder.allow_http(section.allow_http),
        LoginBuilder::redirect_port,
    ))
}

fn with_setting(builder: LoginBuilder, (key, value): (&str, Secret)) -> LoginBuilder {
    let text = value.expose().trim();
    match (key, text.parse()) {
        ("resource", _) => builder.resource(text),
        ("scope", _) => builder.scope(text),
        _ if text.is_empty() => builder,
        ("client_id", _) => builder.client_id(text),
        ("client_secret", _) => builder.client_secret(value),
        ("issuer", _) => builder.issuer(text),
        ("redirect_uri", _) => builder.redirect_uri(text),
        ("redirect_port", Ok(port)) => builder.redirect_port(port),
        _ => builder,
    }
}

/// A string that is expanded each time that it is needed, and so fails nothing else.
struct OnDemand(Text, Expander);

#[async_trait]
impl CredentialProvider for OnDemand {
    async fn get(&self, _: &str) -> Result<Secret> {
        self.1.text(&self.0).await.map(Secret::from)
    }
}

fn secret(text: &Text, expand: &Expander) -> SecretSource {
    SecretSource::provider(OnDemand(text.clone(), expand.clone()), "secret")
}

/// What logs in to `server`. Remote callers are told no path and no URL.
fn command(config: &Config, scope: &Scope, server: &Server, owner: Option<&str>) -> String {
    if !config.has_file {
        let url = server.public_url().filter(|_| !scope.has_remote_callers);
        let url = url.map_or_else(|| "URL".to_owned(), |url| text::shell_word(&url));
        return format!("toolrack login --url {url}");
    }
    let mut command = format!("toolrack login {}", server.name());
    if let Some(agent) = owner {
        command += &format!(" --agent {}", text::shell_word(agent));
    }
    let file = config.expander.source.path();
    let is_at_hand = std::env::current_dir().is_ok_and(|here| here.join("toolrack.toml") == file);
    if !is_at_hand && !scope.has_remote_callers {
        command += &format!(" -c {}", text::shell_word(&file.to_string_lossy()));
    }
    command
}
