//! `[search]`, and the keys `tools` and `pinned` of `[serve]` and of an agent.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toolrack_core::{Result, Selector};
use toolrack_search::Search;

use crate::Config;
use crate::text::{Setting, SettingValue, Text, choice};

/// How tools are searched.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Search")]
pub(crate) struct SearchSection {
    /// The name of a `[models.NAME]` that gives embeddings. Default: none, so only words count.
    pub(crate) model: Option<Text>,
}

/// Which tools a model is shown.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Tools {
    All,
    Search,
}

impl SettingValue for Tools {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.trim().to_lowercase().as_str() {
            "all" => Ok(Self::All),
            "search" => Ok(Self::Search),
            _ => Err(r#"expected "all" or "search""#),
        }
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        choice(generator, ["all", "search"])
    }
}

impl Config {
    /// The search that callers of the gateway get with `tools = "search"`. It sends nothing yet.
    pub async fn search(&self) -> Result<Search> {
        self.with_embeddings(self.pinned().await?).await
    }

    /// The same without `[search] model`, for whoever only asks which tools are pinned.
    pub async fn pinned(&self) -> Result<Search> {
        self.pinning(&self.document.serve.pinned).await
    }

    /// The search that a table with these keys asks for, if it does.
    pub(crate) async fn search_if(
        &self,
        tools: &Option<Setting<Tools>>,
        pinned: &[Text],
    ) -> Result<Option<Search>> {
        let search = self.pinning(pinned).await?;
        match self.expander.setting(tools).await? {
            Some(Tools::Search) => self.with_embeddings(search).await.map(Some),
            _ => Ok(None),
        }
    }

    async fn pinning(&self, pinned: &[Text]) -> Result<Search> {
        let (expand, mut selectors) = (&self.expander, Vec::new());
        for text in pinned {
            let selector = Selector::parse(&expand.text(text).await?);
            selectors.push(selector.map_err(|error| {
                match text.as_literal() {
                    Some(_) => expand.source.error_at(text.offset, error),
                    None => expand
                        .source
                        .error_at(text.offset, "this expands to no selector"),
                }
            })?);
        }
        Ok(Search::new().pinned(selectors))
    }

    async fn with_embeddings(&self, search: Search) -> Result<Search> {
        #[cfg(feature = "models")]
        if let Some(text) = &self.document.search.model {
            let (name, section) = self.document.model(text, &self.expander).await?;
            return Ok(search.model(section.build(&name, &self.expander).await?));
        }
        Ok(search)
    }
}
