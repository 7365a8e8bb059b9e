//! The vendors, and where each one lives.

use std::fmt;
use std::str::FromStr;

use genai::adapter::AdapterKind;
use toolrack_core::{Error, ErrorKind, Result};
use url::Url;

use crate::aws;

pub(crate) const BEDROCK_KEY_VARIABLE: &str = "AWS_BEARER_TOKEN_BEDROCK";

/// The API that a model speaks. It parses from its name, in any case.
///
/// ```
/// use toolrack_model_genai::Provider;
///
/// assert_eq!("openai".parse::<Provider>()?, Provider::OpenAi);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Provider {
    /// `openai`: Chat Completions, at OpenAI or any compatible server.
    OpenAi,
    /// `anthropic`: the Messages API.
    Anthropic,
    /// `gemini`: the Gemini API.
    Gemini,
    /// `bedrock`: Amazon Bedrock's Converse API, with IAM credentials or a Bedrock API key.
    Bedrock,
    /// `ollama`: Ollama's own chat API.
    Ollama,
}

impl Provider {
    const ALL: [Self; 5] = [
        Self::OpenAi,
        Self::Anthropic,
        Self::Gemini,
        Self::Bedrock,
        Self::Ollama,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Bedrock => "bedrock",
            Self::Ollama => "ollama",
        }
    }

    /// genai's adapter, where genai sends the requests.
    pub(crate) fn adapter(self) -> Option<AdapterKind> {
        match self {
            Self::OpenAi => Some(AdapterKind::OpenAI),
            Self::Anthropic => Some(AdapterKind::Anthropic),
            Self::Gemini => Some(AdapterKind::Gemini),
            Self::Bedrock | Self::Ollama => None,
        }
    }

    pub(crate) fn default_url(self, aws_region: impl FnOnce() -> Result<String>) -> Result<String> {
        Ok(match self {
            Self::OpenAi => "https://api.openai.com/v1/".to_owned(),
            Self::Anthropic => "https://api.anthropic.com/v1/".to_owned(),
            Self::Gemini => "https://generativelanguage.googleapis.com/v1beta/".to_owned(),
            Self::Bedrock => format!("https://bedrock-runtime.{}.amazonaws.com/", aws_region()?),
            Self::Ollama => "http://localhost:11434/".to_owned(),
        })
    }

    /// The variable that holds the vendor's key, if `url` is the vendor's own.
    pub(crate) fn key_variable(self, url: &Url) -> Option<&'static str> {
        let host = (url.host_str()).filter(|_| url.scheme() == "https" && url.port().is_none())?;
        match (self, host) {
            (Self::OpenAi, "api.openai.com") => Some("OPENAI_API_KEY"),
            (Self::Anthropic, "api.anthropic.com") => Some("ANTHROPIC_API_KEY"),
            (Self::Gemini, "generativelanguage.googleapis.com") => Some("GEMINI_API_KEY"),
            (Self::Bedrock, _) => aws::region_of(url).map(|_| BEDROCK_KEY_VARIABLE),
            _ => None,
        }
    }
}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let is_named = |provider: &Self| provider.name().eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(is_named).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            let message = format!(
                "{name:?} is not a model provider; use one of {known} \
                 (`openai` with a `base_url` for a compatible server)"
            );
            Error::new(ErrorKind::InvalidConfig, message)
        })
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
