//! The model: one request to the vendor for each call.

use std::fmt;
use std::sync::{Arc, LazyLock};

use futures_util::{StreamExt, stream};
use genai::chat::ChatOptions;
use genai::resolver::{AuthData, Endpoint};
use genai::{Headers, ModelIden, ServiceTarget};
use toolrack_agent::{Model, ModelFailure, ModelRequest, ModelStream};
use toolrack_core::{Error, ErrorKind, Result, Secret, async_trait};
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;
use url::Url;

use crate::answer::Answer;
use crate::builder::Settings;
use crate::failure::Failures;
use crate::frames::FrameReader;
use crate::{GenaiModelBuilder, Provider, request};

/// What genai runs under. It logs error bodies whole, and a server may quote the key in one.
static SILENCE: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));

/// A hosted or local model. Clones share their connections.
///
/// ```
/// use toolrack_core::FileCredentials;
/// use toolrack_model_genai::{GenaiModel, Provider};
///
/// let model = GenaiModel::builder(Provider::Gemini, "gemini-2.5-flash")
///     .api_key_from(FileCredentials::new("/run/secrets"), "gemini")
///     .max_tokens(4096)
///     .temperature(0.2)
///     .build()?;
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Clone)]
pub struct GenaiModel {
    settings: Settings,
    url: Url,
    client: genai::Client,
}

impl GenaiModel {
    /// Starts the settings for the model that `provider` calls `model`.
    pub fn builder(provider: Provider, model: impl Into<String>) -> GenaiModelBuilder {
        GenaiModelBuilder::new(provider, model.into())
    }

    pub(crate) fn new(settings: Settings, url: Url) -> Result<Self> {
        let http = toolrack_net::Client::new(&url)?.reqwest();
        let client = (genai::Client::builder().with_reqwest(http).build()).map_err(|error| {
            let message = format!("no client for the model could be made: {error}");
            Error::new(ErrorKind::InvalidConfig, message)
        })?;
        Ok(Self {
            settings,
            url,
            client,
        })
    }

    fn target(&self, key: Option<&Secret>, options: &mut ChatOptions) -> ServiceTarget {
        let Settings {
            provider, model, ..
        } = &self.settings;
        let auth = match (provider, key.map(Secret::expose)) {
            // genai sends Ollama no key by itself.
            (Provider::Ollama, Some(key)) => {
                options.extra_headers = Some(("authorization", format!("Bearer {key}")).into());
                AuthData::None
            }
            // Only an override lets genai send a request with no key at all.
            (Provider::OpenAi, None) => {
                let mut url = self.url.clone();
                url.set_path(&format!("{}chat/completions", self.url.path()));
                AuthData::RequestOverride {
                    url: url.into(),
                    headers: Headers::default(),
                }
            }
            (_, key) => AuthData::from_single(key.unwrap_or_default()),
        };
        ServiceTarget {
            endpoint: Endpoint::from_owned(self.url.as_str()),
            auth,
            // genai drops all before the first `::`, which a fine-tuned model's name has.
            model: ModelIden::new(provider.adapter(), format!("{provider}::{model}")),
        }
    }
}

#[async_trait]
impl Model for GenaiModel {
    fn name(&self) -> &str {
        &self.settings.model
    }

    fn max_tools(&self) -> Option<usize> {
        match self.settings.provider {
            // A compatible server has a limit of its own, or none.
            Provider::OpenAi if self.url.host_str() == Some("api.openai.com") => Some(128),
            Provider::Gemini => Some(512),
            _ => None,
        }
    }

    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure> {
        let settings = &self.settings;
        let key = (settings.key.get().await)
            .map_err(|error| error.context(format_args!("no key for {}", settings.provider)))?;
        let failures = Failures::new(settings.provider, &self.url, key.as_ref());
        let frames = Arc::new(FrameReader::new(settings.provider));

        let (chat, options) = request::translate(request, settings, &self.url)?;
        let mut options = options.with_raw_frame_sink_arc(Arc::clone(&frames) as _);
        let target = self.target(key.as_ref(), &mut options);
        let response = (self.client.exec_chat_stream(target, chat, Some(&options)))
            .with_subscriber(SILENCE.clone())
            .await;
        let mut events = response.map_err(|error| failures.of(error))?.stream;
        let events = stream::poll_fn(move |context| {
            tracing::dispatcher::with_default(&SILENCE, || events.poll_next_unpin(context))
        });
        Ok(Answer::new(events.boxed(), frames, failures, settings.clone()).into_stream())
    }
}

impl fmt::Debug for GenaiModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("GenaiModel"))
            .field("url", &toolrack_net::shown(&self.url))
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
