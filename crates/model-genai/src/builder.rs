//! A model's settings, and their checks.

use std::env;
use std::sync::Arc;

use toolrack_core::{CredentialProvider, EnvCredentials, Error, ErrorKind, Result, Secret};
use url::Url;

use crate::aws::{self, AwsSettings, Iam};
use crate::grammar::Grammar;
use crate::key::{self, Key};
use crate::provider::BEDROCK_KEY_VARIABLE;
use crate::{GenaiModel, Provider};

const DEFAULT_MAX_ANSWER_BYTES: usize = 64 << 20;

/// Settings for a [`GenaiModel`].
#[derive(Debug, Clone)]
#[must_use]
pub struct GenaiModelBuilder {
    settings: Settings,
    base_url: Option<Secret>,
    aws: AwsSettings,
}

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) provider: Provider,
    pub(crate) model: String,
    /// Of the base URL, once that is checked.
    pub(crate) host: String,
    pub(crate) key: Key,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) temperature: Option<f64>,
    pub(crate) send_output_schema: bool,
    pub(crate) max_answer_bytes: usize,
    pub(crate) grammar: Grammar,
}

impl Settings {
    /// Whether another server, such as llama.cpp, speaks the vendor's API.
    pub(crate) fn is_compatible_server(&self) -> bool {
        match self.provider {
            Provider::OpenAi => self.host != "api.openai.com",
            Provider::Anthropic => self.host != "api.anthropic.com",
            _ => false,
        }
    }

    /// Mistral, Devstral, Pixtral and their kin, whose servers check a conversation's form.
    pub(crate) fn is_mistral(&self) -> bool {
        let model = self.model.to_lowercase();
        model.contains("stral") || model.contains("xtral")
    }
}

impl GenaiModelBuilder {
    pub(crate) fn new(provider: Provider, model: String) -> Self {
        Self {
            settings: Settings {
                provider,
                model,
                host: String::new(),
                key: Key::None,
                max_tokens: None,
                temperature: None,
                send_output_schema: true,
                max_answer_bytes: DEFAULT_MAX_ANSWER_BYTES,
                grammar: Grammar::default(),
            },
            base_url: None,
            aws: AwsSettings::default(),
        }
    }

    /// Sends requests under `url`, such as `http://127.0.0.1:8080/v1`, in place of the vendor's
    /// address. A trailing slash is optional.
    pub fn base_url(mut self, url: impl Into<Secret>) -> Self {
        self.base_url = Some(url.into());
        self
    }

    /// Sets the key. Without one, the vendor's own address gets the key in the vendor's usual
    /// environment variable, and any other address gets none. Bedrock then falls back to IAM
    /// credentials, from wherever AWS's tools would take them.
    pub fn api_key(mut self, key: impl Into<Secret>) -> Self {
        self.settings.key = Key::Fixed(key.into());
        self
    }

    /// Asks `provider` for the key called `name` before each request, so that it can rotate.
    pub fn api_key_from(
        mut self,
        provider: impl CredentialProvider,
        name: impl Into<String>,
    ) -> Self {
        self.settings.key = Key::Provided(Arc::new(provider), name.into());
        self
    }

    /// For Bedrock with no API key: signs with this profile of `~/.aws`, whatever the base URL. It
    /// wins over `AWS_PROFILE`, and over credentials in the environment.
    pub fn aws_profile(mut self, name: impl Into<String>) -> Self {
        self.aws.profile = Some(name.into());
        self
    }

    /// Sets Bedrock's region, unless the base URL names one. With no API key, requests are then
    /// signed with IAM credentials, whatever the base URL.
    pub fn aws_region(mut self, region: impl Into<String>) -> Self {
        self.aws.region = Some(region.into());
        self
    }

    /// Caps the tokens of one answer.
    pub fn max_tokens(mut self, max_tokens: u32) -> Self {
        self.settings.max_tokens = Some(max_tokens);
        self
    }

    /// Sets the sampling temperature.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.settings.temperature = Some(temperature);
        self
    }

    /// Whether a run's output schema goes to a vendor that takes one, as it does by default. Turn
    /// it off for a model that refuses it: the run still describes the schema and checks the answer.
    pub fn send_output_schema(mut self, send: bool) -> Self {
        self.settings.send_output_schema = send;
        self
    }

    /// Caps the bytes of all the events of one answer. The default is 64 MiB.
    pub fn max_answer_bytes(mut self, max_bytes: usize) -> Self {
        self.settings.max_answer_bytes = max_bytes;
        self
    }

    /// Checks the settings, and fails with `INVALID_CONFIG`. Nothing is sent.
    pub fn build(self) -> Result<GenaiModel> {
        let (mut settings, aws) = (self.settings, self.aws);
        let provider = settings.provider;
        if aws.is_set() && provider != Provider::Bedrock {
            return Err(invalid(
                "`aws_profile` and `aws_region` are only for `bedrock`",
            ));
        }
        let may_sign = provider == Provider::Bedrock && matches!(settings.key, Key::None);
        let has_variable = env::var_os(BEDROCK_KEY_VARIABLE).is_some_and(|key| !key.is_empty());
        let url = match self.base_url {
            Some(url) => url,
            None => {
                // An API key has nothing to do with the default profile, or with its region.
                let in_profile = may_sign && !has_variable || aws.profile.is_some();
                provider.default_url(|| aws.region(in_profile))?.into()
            }
        };
        let url = parse_base_url(&url, provider)?;
        if settings.model.trim().is_empty() {
            return Err(invalid("`model` is empty; give the vendor's name for it"));
        }
        if settings.max_tokens == Some(0) {
            return Err(invalid("`max_tokens` must be at least 1"));
        }
        if (settings.temperature).is_some_and(|value| !value.is_finite() || value < 0.0) {
            return Err(invalid("`temperature` must be a number from 0 up"));
        }
        match (&settings.key, provider.key_variable(&url)) {
            (Key::Fixed(key), _) => settings.key = Key::Fixed(key::checked(key)?),
            (_, Some(_)) if may_sign && !has_variable => settings.key = iam(aws, &url)?,
            (_, None) if may_sign && aws.is_set() => settings.key = iam(aws, &url)?,
            (Key::None, Some(variable)) => {
                settings.key = Key::Provided(Arc::new(EnvCredentials::new()), variable.to_owned());
            }
            _ => {}
        }
        settings.host = url.host_str().unwrap_or_default().to_owned();
        // A clone of this builder may be for another server.
        settings.grammar = Grammar::default();
        GenaiModel::new(settings, url)
    }
}

fn iam(aws: AwsSettings, url: &Url) -> Result<Key> {
    let region = match aws::region_of(url) {
        Some(region) => region.to_owned(),
        None => aws.region(true)?,
    };
    Ok(Key::Iam(Arc::new(Iam::new(aws.profile, region))))
}

/// The URL with the trailing slash that genai needs. No error quotes it, as it may hold a key.
fn parse_base_url(url: &Secret, provider: Provider) -> Result<Url> {
    let mut url = (Url::parse(url.expose()).ok())
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| invalid("`base_url` must be a URL that starts with http:// or https://"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("`base_url` holds a log-in; use `api_key` instead"));
    }
    if url.query().is_some() && provider != Provider::OpenAi {
        return Err(invalid("`base_url` can have a query only for `openai`"));
    }
    url.set_fragment(None);
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
