//! The model: one request to the vendor for each call.

use std::fmt;
use std::sync::{Arc, LazyLock};

use futures_util::{StreamExt, TryStreamExt, stream};
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatRequest, ChatStreamEvent, ReasoningEffort};
use genai::resolver::{AuthData, Endpoint};
use genai::{Headers, ModelIden, ServiceTarget};
use http::header::CONTENT_TYPE;
use serde_json::Value;
use toolrack_agent::{Model, ModelFailure, ModelRequest, ModelStream, Usage};
use toolrack_core::{Error, ErrorKind, Result, Secret, async_trait};
use toolrack_formats::Vendor;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;
use url::Url;
use url::form_urlencoded::byte_serialize;

use crate::answer::{Answer, Progress};
use crate::builder::Settings;
use crate::failure::Failures;
use crate::key::Key;
use crate::written::FrameReader;
use crate::{GenaiModelBuilder, Provider, direct, output_schema, wire};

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
    pub(crate) settings: Settings,
    pub(crate) url: Url,
    http: reqwest::Client,
    client: genai::Client,
}

impl GenaiModel {
    /// Starts the settings for the model that `provider` calls `model`.
    pub fn builder(provider: Provider, model: impl Into<String>) -> GenaiModelBuilder {
        GenaiModelBuilder::new(provider, model.into())
    }

    pub(crate) fn new(settings: Settings, url: Url) -> Result<Self> {
        let http = toolrack_net::Client::new(&url)?.reqwest();
        let client = genai::Client::builder().with_reqwest(http.clone()).build();
        let client = client.map_err(|error| {
            let message = format!("no client for the model could be made: {error}");
            Error::new(ErrorKind::InvalidConfig, message)
        })?;
        Ok(Self {
            settings,
            url,
            http,
            client,
        })
    }

    /// The URL of `path` under the base URL, with that one's query.
    pub(crate) fn url_of(&self, path: &str) -> String {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path()));
        url.into()
    }

    fn direct_request(&self, key: Option<&Secret>, body: &Value) -> reqwest::RequestBuilder {
        let url = match self.settings.provider {
            Provider::Bedrock => {
                // An ARN has colons and slashes.
                let model = String::from_iter(byte_serialize(self.settings.model.as_bytes()));
                format!("{}model/{model}/converse-stream", self.url)
            }
            _ => format!("{}api/chat", self.url),
        };
        self.post(&url, key, body)
    }

    pub(crate) fn post(
        &self,
        url: &str,
        key: Option<&Secret>,
        body: &Value,
    ) -> reqwest::RequestBuilder {
        let request = self.http.post(url).header(CONTENT_TYPE, "application/json");
        match key {
            Some(key) => request.bearer_auth(key.expose()),
            None => request,
        }
        .body(body.to_string())
    }

    async fn send_through_genai(
        &self,
        target: ServiceTarget,
        options: ChatOptions,
        frames: Arc<FrameReader>,
        failures: Failures,
    ) -> Result<Progress, ModelFailure> {
        let settings = &self.settings;
        let options = ChatOptions {
            max_tokens: settings.max_tokens,
            temperature: settings.temperature,
            capture_usage: Some(true),
            // Without an effort, genai takes one off the end of a name such as `qwen3-max`. OpenAI
            // has no budgets, so nothing is sent.
            reasoning_effort: (settings.provider == Provider::OpenAi)
                .then_some(ReasoningEffort::Budget(0)),
            raw_frame_sink: Some(Arc::clone(&frames) as _),
            ..options
        };
        let response = self
            .client
            .exec_chat_stream(target, ChatRequest::default(), Some(&options))
            .with_subscriber(SILENCE.clone())
            .await;
        let events = response.map_err(|error| failures.of(error))?.stream;
        let progress = events.map(move |event| {
            if let ChatStreamEvent::End(end) = event.map_err(|error| failures.of(error))? {
                let count = |tokens: Option<i32>| u64::try_from(tokens.unwrap_or(0)).unwrap_or(0);
                frames.written().usage = end.captured_usage.map(|usage| {
                    Usage::new(count(usage.prompt_tokens), count(usage.completion_tokens))
                });
            }
            Ok(())
        });
        Ok(progress.boxed())
    }

    fn target(&self, adapter: AdapterKind, key: Option<&Secret>) -> ServiceTarget {
        let Settings {
            provider, model, ..
        } = &self.settings;
        let auth = match (provider, key.map(Secret::expose)) {
            // Only an override lets genai send a request with no key at all.
            (Provider::OpenAi, None) => AuthData::RequestOverride {
                url: self.url_of("chat/completions"),
                headers: Headers::default(),
            },
            (_, key) => AuthData::from_single(key.unwrap_or_default()),
        };
        ServiceTarget {
            endpoint: Endpoint::from_owned(self.url.as_str()),
            auth,
            // genai drops all before the first `::`, which a fine-tuned model's name has.
            model: ModelIden::new(adapter, format!("{provider}::{model}")),
        }
    }
}

#[async_trait]
impl Model for GenaiModel {
    fn name(&self) -> &str {
        &self.settings.model
    }

    fn max_tools(&self) -> Option<usize> {
        let host = &self.settings.host;
        let is_openai = host == "api.openai.com" || host.ends_with(".openai.azure.com");
        match self.settings.provider {
            // A compatible server has a limit of its own, or none.
            Provider::OpenAi if is_openai => Vendor::OpenAiChat.max_tools(),
            Provider::Gemini => Vendor::Gemini.max_tools(),
            _ => None,
        }
    }

    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelFailure> {
        let settings = &self.settings;
        let key = (settings.key.get().await)
            .map_err(|error| error.context(format_args!("no key for {}", settings.provider)))?;
        let mut failures = Failures::new(settings.provider, &self.url, key.as_ref());
        let frames = Arc::new(FrameReader::new(settings.provider));

        let on_failure = settings.grammar.watch();
        let mut body = wire::body(request, settings)?;
        let response_format = output_schema::place(request, settings, &mut body)?;
        let reader = Arc::clone(&frames);
        let mut progress = match settings.provider.adapter() {
            Some(adapter) => {
                // Our members of the body replace genai's.
                let options = ChatOptions {
                    extra_body: Some(body),
                    response_format,
                    ..ChatOptions::default()
                };
                let target = self.target(adapter, key.as_ref());
                self.send_through_genai(target, options, reader, failures.clone())
                    .await?
            }
            None => {
                let mut request = self.direct_request(key.as_ref(), &body);
                if let Key::Iam(iam) = &settings.key {
                    request = iam.sign(request, &mut failures).await?;
                }
                direct::send(request, settings.provider, reader, failures.clone())
            }
        };
        let progress = stream::poll_fn(move |context| {
            tracing::dispatcher::with_default(&SILENCE, || progress.poll_next_unpin(context))
        });
        let answer = Answer {
            progress: progress.boxed(),
            frames,
            failures,
            settings: settings.clone(),
        };
        Ok(Box::pin(answer.into_stream().map_err(on_failure)))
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
