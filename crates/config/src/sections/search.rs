//! `[search]`, and the keys `tools` and `pinned` of `[serve]` and of an agent.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toolrack_core::{Result, Selector};
use toolrack_search::Search;

use crate::Config;
use crate::file::Source;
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

/// Checks the selectors that hold no reference.
pub(super) fn validate(pinned: &[Text], source: &Source) -> Result<()> {
    for text in pinned {
        if let Some(Err(error)) = text.as_literal().map(Selector::parse) {
            return Err(source.error_at(text.offset, error));
        }
    }
    Ok(())
}

impl Config {
    /// The search that callers of the gateway get with `tools = "search"`. The references of its
    /// model are left alone until the first search.
    pub async fn search(&self) -> Result<Search> {
        self.search_with(&self.document.serve.pinned).await
    }

    /// The search that a table with these keys asks for, if it does.
    pub(crate) async fn search_if(
        &self,
        tools: &Option<Setting<Tools>>,
        pinned: &[Text],
    ) -> Result<Option<Search>> {
        match self.expander.setting(tools).await? {
            Some(Tools::Search) => self.search_with(pinned).await.map(Some),
            _ => Ok(None),
        }
    }

    async fn search_with(&self, pinned: &[Text]) -> Result<Search> {
        let (expand, mut search) = (&self.expander, Search::new());
        for text in pinned {
            let selector = Selector::parse(&expand.text(text).await?);
            let problem = "this expands to no selector";
            let selector = selector.map_err(|_| expand.source.error_at(text.offset, problem))?;
            search = search.pinned([selector]);
        }
        #[cfg(feature = "models")]
        if let Some(text) = &self.document.search.model {
            let (name, section) = self.document.model(text, expand).await?;
            search = search.model(section.on_demand(&name, expand));
        }
        Ok(search)
    }
}
