//! `[models.NAME]`

#![cfg_attr(not(feature = "models"), allow(dead_code))]

use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
#[cfg(feature = "models")]
use {
    crate::text::{Expander, Rotating},
    tokio::sync::OnceCell,
    toolrack_agent::{Model, ModelFailure, ModelRequest, ModelStream},
    toolrack_core::{Error, Result, async_trait},
    toolrack_model_genai::{GenaiModel, Provider},
    toolrack_search::Embedder,
};

use crate::file::require_feature;
use crate::text::{Text, choice};

/// A model for agents to run on, or one that gives embeddings.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Model")]
pub(crate) struct ModelSection {
    /// The vendor. `"openai"` is also for compatible servers.
    #[schemars(schema_with = "providers")]
    provider: Text,
    /// The vendor's name for the model.
    model: Text,
    /// Where requests go. Default: the vendor's address.
    base_url: Option<Text>,
    /// The key. Default: the vendor's usual variable at its own address, and none elsewhere.
    api_key: Option<Text>,
    /// For `"bedrock"`: the AWS profile to sign with, at any address. Default: as AWS's tools choose.
    aws_profile: Option<Text>,
    /// For `"bedrock"`: the region, and to sign at any address. Default: as AWS's tools choose.
    aws_region: Option<Text>,
    /// The most tokens in one answer, sent with each request. Default: none.
    max_tokens: Option<NonZeroU32>,
    /// The sampling temperature, sent with each request. Default: none.
    temperature: Option<f64>,
    /// Turn it off for a model that refuses a schema. Answers are still checked. Default: `true`.
    send_output_schema: Option<bool>,
}

fn providers(generator: &mut SchemaGenerator) -> Schema {
    choice(
        generator,
        ["openai", "anthropic", "gemini", "bedrock", "ollama"],
    )
}

impl ModelSection {
    /// Whether its provider may be the one that has embeddings.
    pub(super) fn may_embed(&self) -> bool {
        let provider = self.provider.as_literal();
        provider.is_none_or(|it| it.trim().eq_ignore_ascii_case("openai"))
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        #[cfg(feature = "models")]
        if let Some(Err(error)) = self.provider.as_literal().map(str::parse::<Provider>) {
            return Err(error.to_string());
        }
        let provider = self.provider.as_literal();
        let is_other = provider.is_some_and(|it| !it.trim().eq_ignore_ascii_case("bedrock"));
        if is_other && (self.aws_profile.is_some() || self.aws_region.is_some()) {
            return Err("`aws_profile` and `aws_region` are only for `bedrock`".to_owned());
        }
        require_feature("models", cfg!(feature = "models"))
    }
}

#[cfg(feature = "models")]
impl ModelSection {
    /// Reads the key, and sends nothing.
    pub(crate) async fn build(&self, name: &str, expand: &Expander) -> Result<GenaiModel> {
        let built = self.assemble(expand).await;
        built.map_err(|error| error.context(format_args!("model `{}`", name.escape_debug())))
    }

    /// The model, with its references left alone until it is first asked something.
    pub(crate) fn on_demand(&self, name: &str, expand: &Expander) -> OnDemand {
        OnDemand {
            name: name.to_owned(),
            section: self.clone(),
            expand: expand.clone(),
            model: OnceCell::new(),
        }
    }

    async fn assemble(&self, expand: &Expander) -> Result<GenaiModel> {
        let offset = self.provider.offset;
        // The parser's own error would quote what a mistaken reference brought in.
        let provider = expand
            .text(&self.provider)
            .await?
            .parse::<Provider>()
            .map_err(|_| {
                expand
                    .source
                    .error_at(offset, "this expands to no provider's name")
            })?;
        let mut model = GenaiModel::builder(provider, expand.text(&self.model).await?);
        if let Some(url) = expand.optional(&self.base_url).await? {
            model = model.base_url(url);
        }
        if let Some(key) = &self.api_key {
            let value = expand.text(key).await?;
            model = if key.can_change() {
                model.api_key_from(Rotating::new(key, expand).await?, "api_key")
            } else {
                model.api_key(value)
            };
        }
        if let Some(profile) = expand.optional(&self.aws_profile).await? {
            model = model.aws_profile(profile);
        }
        if let Some(region) = expand.optional(&self.aws_region).await? {
            model = model.aws_region(region);
        }
        if let Some(limit) = self.max_tokens {
            model = model.max_tokens(limit.get());
        }
        if let Some(temperature) = self.temperature {
            model = model.temperature(temperature);
        }
        if let Some(send) = self.send_output_schema {
            model = model.send_output_schema(send);
        }
        model
            .build()
            .map_err(|error: Error| error.context(expand.source.place(offset)))
    }
}

#[cfg(feature = "models")]
pub(crate) struct OnDemand {
    name: String,
    section: ModelSection,
    expand: Expander,
    model: OnceCell<GenaiModel>,
}

#[cfg(feature = "models")]
impl OnDemand {
    async fn built(&self) -> Result<&GenaiModel> {
        let build = || self.section.build(&self.name, &self.expand);
        self.model.get_or_try_init(build).await
    }
}

#[cfg(feature = "models")]
#[async_trait]
impl Model for OnDemand {
    fn name(&self) -> &str {
        self.section.model.as_literal().unwrap_or(&self.name)
    }

    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure> {
        self.built().await?.stream(request).await
    }
}

#[cfg(feature = "models")]
#[async_trait]
impl Embedder for OnDemand {
    fn id(&self) -> String {
        self.model.get().map(GenaiModel::id).unwrap_or_default()
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        self.built().await?.embed(texts).await
    }
}
