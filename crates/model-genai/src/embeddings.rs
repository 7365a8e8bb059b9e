//! Embeddings, from OpenAI or a server that is compatible with it.

use serde::Deserialize;
use serde_json::json;
use toolrack_agent::ModelFailure;
use toolrack_core::{Error, ErrorKind, Json, Result, async_trait};
use toolrack_search::Embedder;

use crate::failure::Failures;
use crate::{GenaiModel, Provider, direct};

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Gemini's server leaves out a 0.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

#[async_trait]
impl Embedder for GenaiModel {
    fn id(&self) -> String {
        format!("{} {}", toolrack_net::shown(&self.url), self.settings.model)
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let settings = &self.settings;
        if settings.provider != Provider::OpenAi {
            let message = "embeddings need the provider `openai`, with any `base_url`";
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        let key = settings.key.get().await?;
        let failures = Failures::new(settings.provider, &self.url, key.as_ref());
        let body = json!({"model": settings.model, "input": texts});
        let request = self.post(&self.url_of("embeddings"), key.as_ref(), &body);
        let answer = async {
            let response = direct::accepted(request, &failures).await?;
            let body = toolrack_net::read_body(response, settings.max_answer_bytes).await;
            let json = body.ok().and_then(|it| Json::from_bytes(it).ok());
            let answer = json.and_then(|it| it.parse::<Answer>().ok());
            answer.ok_or_else(|| failures.no_embeddings())
        };
        let answer: Result<_, ModelFailure> = answer.await;
        let mut items = match answer {
            Ok(answer) => answer.data,
            Err(failure) => {
                if failure.error().kind() == ErrorKind::AuthFailed {
                    settings.key.invalidate().await;
                }
                return Err(failure.error().clone());
            }
        };
        items.sort_by_key(|item| item.index);
        Ok(items.into_iter().map(|item| item.embedding).collect())
    }
}
