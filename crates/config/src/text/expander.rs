//! Replacing references by their values.

use std::env::{self, VarError};
use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use toolrack_core::{CredentialProvider, Error, ErrorKind, Result, Secret, async_trait};

use super::template::Part;
use super::{Setting, SettingValue, Text};
use crate::file::{Source, in_time, read_text};

const MAX_EXPANDED_BYTES: usize = 16 * 1024 * 1024;

type Lookup = dyn Fn(&str) -> Result<String, VarError> + Send + Sync;
type VaultFuture = BoxFuture<'static, Result<Arc<dyn VaultProvider>>>;

/// Where `${NAME}` is looked up.
#[derive(Clone)]
pub(crate) struct Variables(Arc<Lookup>);

impl Variables {
    fn environment() -> Self {
        Self(Arc::new(|name| env::var(name)))
    }

    pub(crate) fn new(lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |name| {
            lookup(name).ok_or(VarError::NotPresent)
        }))
    }
}

/// Expands a file's strings. What a reference gives is never searched for references itself.
#[derive(Clone)]
pub(crate) struct Expander {
    pub(crate) source: Arc<Source>,
    variables: Variables,
    /// Builds Vault from `[vault]`. It is `None` while that table's own strings are expanded.
    make_vault: Option<Arc<dyn Fn(Self) -> VaultFuture + Send + Sync>>,
    /// Made on first need, so that a job with no use for Vault needs no token for it.
    vault: Arc<OnceCell<Arc<dyn VaultProvider>>>,
    /// What references gave, where that is being recorded.
    given: Option<Arc<Mutex<Vec<Secret>>>>,
}

impl Expander {
    pub(crate) fn new(
        source: Source,
        make_vault: impl Fn(Self) -> VaultFuture + Send + Sync + 'static,
    ) -> Self {
        Self {
            source: Arc::new(source),
            variables: Variables::environment(),
            make_vault: Some(Arc::new(make_vault)),
            vault: Arc::default(),
            given: None,
        }
    }

    pub(crate) fn with_variables(self, variables: Variables) -> Self {
        Self {
            variables,
            vault: Arc::default(),
            ..self
        }
    }

    /// A copy for a later version of the file.
    pub(crate) fn with_source(&self, source: Arc<Source>) -> Self {
        Self {
            source,
            ..self.clone()
        }
    }

    /// A copy that records nothing, so that a long-lived one does not grow.
    pub(super) fn unrecorded(&self) -> Self {
        Self {
            given: None,
            ..self.clone()
        }
    }

    /// A copy that remembers each value that a reference gives, since any may be a secret.
    pub(crate) fn recording(&self) -> Self {
        Self {
            given: Some(Arc::default()),
            ..self.clone()
        }
    }

    pub(crate) fn into_recorded(self) -> Vec<Secret> {
        self.given
            .map(|given| given.lock().clone())
            .unwrap_or_default()
    }

    fn record(&self, value: &str) -> String {
        if let Some(given) = &self.given {
            given.lock().push(value.into());
        }
        value.to_owned()
    }

    pub(crate) async fn text(&self, text: &Text) -> Result<String> {
        let mut expanded = String::new();
        for part in &text.parts {
            expanded += &self.part(part, text.offset).await?;
            if expanded.len() > MAX_EXPANDED_BYTES {
                return Err(self
                    .source
                    .error_at(text.offset, "the value grows past 16 MiB"));
            }
        }
        Ok(expanded)
    }

    #[allow(dead_code, reason = "only the sections behind features use it")]
    pub(crate) async fn optional(&self, text: &Option<Text>) -> Result<Option<String>> {
        match text {
            Some(text) => self.text(text).await.map(Some),
            None => Ok(None),
        }
    }

    /// One part of the string that starts at `offset`.
    pub(super) async fn part(&self, part: &Part, offset: usize) -> Result<String> {
        let value = match part {
            Part::File(path) => self.file(path).await,
            Part::Vault(name) => self.vault_secret(name).await,
            _ => self
                .fixed(part)
                .map_err(|it| Error::new(ErrorKind::InvalidConfig, it)),
        };
        value.map_err(|error| error.context(self.source.place(offset)))
    }

    pub(super) async fn vault(&self) -> Result<&Arc<dyn VaultProvider>> {
        let Some(make_vault) = &self.make_vault else {
            let problem = "`[vault]` cannot take its own settings from Vault";
            return Err(Error::new(ErrorKind::InvalidConfig, problem));
        };
        let without_vault = Self {
            make_vault: None,
            vault: Arc::default(),
            ..self.unrecorded()
        };
        self.vault
            .get_or_try_init(|| make_vault(without_vault))
            .await
    }

    pub(crate) async fn close_vault(&self) {
        if let Some(vault) = self.vault.get() {
            vault.close().await;
        }
    }

    async fn vault_secret(&self, name: &str) -> Result<String> {
        Ok(self.record(self.vault().await?.get(name).await?.expose()))
    }

    pub(crate) fn lookup(&self, name: &str) -> Option<String> {
        (self.variables.0)(name).ok()
    }

    /// The text of the file that a setting names, such as a `ca_file`.
    pub(crate) async fn file_at(&self, path: &Option<Text>) -> Result<Option<String>> {
        let Some(path) = path else {
            return Ok(None);
        };
        match self.unrecorded().file(&self.text(path).await?).await {
            Ok(text) => Ok(Some(text)),
            Err(error) => Err(self.source.error_at(path.offset, error)),
        }
    }

    pub(crate) async fn list(&self, texts: &[Text]) -> Result<Vec<String>> {
        let mut expanded = Vec::with_capacity(texts.len());
        for text in texts {
            expanded.push(self.text(text).await?);
        }
        Ok(expanded)
    }

    pub(crate) async fn setting<T: SettingValue>(
        &self,
        setting: &Option<Setting<T>>,
    ) -> Result<Option<T>> {
        match setting {
            Some(setting) => self.value(setting).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn value<T: SettingValue>(&self, setting: &Setting<T>) -> Result<T> {
        let text = setting.text();
        let value = T::parse(&self.text(text).await?);
        value.map_err(|problem| self.source.error_at(text.offset, problem))
    }

    /// The value of a part that reads neither a file nor Vault.
    fn fixed(&self, part: &Part) -> Result<String, String> {
        match part {
            Part::Variable { name, fallback } => self.variable(name, fallback.as_deref()),
            Part::Path(path) => Ok(self.source.resolve(path).display().to_string()),
            Part::Literal(text) | Part::File(text) | Part::Vault(text) => Ok(text.clone()),
        }
    }

    fn variable(&self, name: &str, fallback: Option<&[Part]>) -> Result<String, String> {
        let joined = |parts: &[Part]| parts.iter().map(|part| self.fixed(part)).collect();
        match ((self.variables.0)(name), fallback) {
            (Ok(value), Some(fallback)) if value.is_empty() => joined(fallback),
            (Ok(value), _) => Ok(self.record(&value)),
            (Err(VarError::NotPresent), Some(fallback)) => joined(fallback),
            (Err(VarError::NotPresent), None) => Err(format!(
                "the variable `{name}` is not set; set it, or write `${{{name}:-fallback}}`"
            )),
            (Err(VarError::NotUnicode(_)), _) => Err(format!("the variable `{name}` is not UTF-8")),
        }
    }

    /// The file's text without the white space at its end, which editors add and no token has.
    async fn file(&self, path: &str) -> Result<String> {
        let path = self.source.resolve(path);
        let name = path.display().to_string();
        let read = in_time(move || read_text(&path)).await;
        let text = read.map_err(|cause| {
            let kind = match cause.kind() {
                io::ErrorKind::NotFound => ErrorKind::CredentialNotFound,
                _ => ErrorKind::InvalidConfig,
            };
            Error::new(kind, format!("cannot read {name}: {cause}"))
        })?;
        Ok(self.record(text.trim_ascii_end()))
    }
}

/// Vault, in a form that a build without it can name.
#[async_trait]
pub(crate) trait VaultProvider: CredentialProvider {
    async fn close(&self);
}

#[cfg(feature = "vault")]
#[async_trait]
impl VaultProvider for toolrack_provider_vault::Vault {
    async fn close(&self) {
        Self::close(self).await;
    }
}

/// Vault as the runtime's provider, with the names that `${vault:…}` takes.
pub(crate) struct VaultOnDemand(pub(crate) Expander);

#[async_trait]
impl CredentialProvider for VaultOnDemand {
    async fn get(&self, name: &str) -> Result<Secret> {
        self.0.vault().await?.get(name).await
    }

    async fn invalidate(&self, name: &str) {
        if let Some(vault) = self.0.vault.get() {
            vault.invalidate(name).await;
        }
    }
}
