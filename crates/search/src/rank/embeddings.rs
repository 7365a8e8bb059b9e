//! How near each tool's meaning is to a query's, by a model's vectors.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, timeout};
use toolrack_core::{Error, ErrorKind, Result, Store, async_trait};

use super::vector_store::{self, Vector, Vectors};
use crate::digest;

/// Small models take 256 or 512 tokens, and some servers refuse more.
const MAX_TEXT_BYTES: usize = 1000;
const BATCH: usize = 32;
/// Past this many, the vectors of definitions that are gone are dropped.
const MAX_KNOWN: usize = 50_000;

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a search waits for the tools' vectors. They go on coming after that.
const TOOLS_WAIT: Duration = Duration::from_secs(30);
/// How long a model that did not answer is left alone, so that not every search waits for it.
const REST: Duration = Duration::from_secs(60);

/// A model that turns texts into vectors. `toolrack-model-genai` has one for OpenAI's API.
#[async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// What tells its vectors from another model's, such as its address and name. Only a digest of
    /// it is stored. It is asked for after [`embed`](Self::embed) has succeeded.
    fn id(&self) -> String;

    /// A vector for each of `texts`, in their order.
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>>;
}

/// What is embedded for one tool.
pub(crate) struct Text {
    key: String,
    text: String,
}

impl Text {
    pub(super) fn new(text: &str) -> Self {
        let text = shortened(text, MAX_TEXT_BYTES).to_owned();
        let key = digest(json!(text));
        Self { key, text }
    }
}

fn shortened(text: &str, bytes: usize) -> &str {
    let text = text.trim();
    &text[..text.floor_char_boundary(bytes)]
}

pub(crate) struct Embeddings {
    model: Box<dyn Embedder>,
    /// The length of the vectors, and those that are known.
    known: Mutex<(usize, Vectors)>,
    /// Held while vectors are fetched, so that no text is sent twice.
    fetching: tokio::sync::Mutex<()>,
    resting_until: Mutex<Option<Instant>>,
}

impl Embeddings {
    pub(crate) fn new(model: Box<dyn Embedder>) -> Self {
        Self {
            model,
            known: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
            resting_until: Mutex::default(),
        }
    }

    /// The cosine of `query` with each of `texts`, unless the model fails.
    pub(crate) async fn likeness(
        self: &Arc<Self>,
        query: &str,
        texts: Arc<[Text]>,
        store: Option<Arc<dyn Store>>,
    ) -> Option<Vec<f32>> {
        let cosines = async {
            let query = self
                .embed(&[shortened(query, MAX_TEXT_BYTES)], QUERY_TIMEOUT)
                .await?;
            let query = query.concat();
            let vectors = tokio::spawn(Arc::clone(self).vectors(texts, query.len(), store));
            let Ok(Ok(vectors)) = timeout(TOOLS_WAIT, vectors).await else {
                return Err(failure("the tools are still being embedded"));
            };
            Ok(Vec::from_iter(vectors?.iter().map(|it| dot(it, &query))))
        };
        let warn = |error: &Error| tracing::warn!("searching by words alone: {error:#}");
        cosines.await.inspect_err(warn).ok()
    }

    /// A vector of `length` for each of `texts`: from memory, the store or the model.
    async fn vectors(
        self: Arc<Self>,
        texts: Arc<[Text]>,
        length: usize,
        store: Option<Arc<dyn Store>>,
    ) -> Result<Vec<Vector>> {
        if let Ok(vectors) = self.look_up(&texts, length) {
            return Ok(vectors);
        }
        let _turn = self.fetching.lock().await;
        let shelf = digest(json!([self.model.id(), length]));
        // At the start, or another model has come to answer at the same address.
        if self.known.lock().0 != length {
            let stored = vector_store::load(store.as_deref(), &shelf, length).await;
            *self.known.lock() = (length, stored);
        }
        self.make_room(&texts);
        let missing = self.look_up(&texts, length).err().unwrap_or_default();
        let (missing, mut done) = (Vec::from_iter(missing), 0);
        let (mut count, mut bytes) = (BATCH, MAX_TEXT_BYTES);
        while let Some(batch) = missing[done..].chunks(count).next() {
            let cut = batch
                .iter()
                .map(|(key, text)| (*key, shortened(text, bytes)));
            let (keys, texts): (Vec<_>, Vec<_>) = cut.unzip();
            // It has just embedded the query, so it may only take fewer texts, or shorter ones.
            let vectors = match self.embed(&texts, BATCH_TIMEOUT).await {
                Ok(vectors) => vectors,
                Err(error) if bytes < 16 => return Err(error),
                Err(_) => {
                    bytes /= if batch.len() == 1 { 4 } else { 1 };
                    count = batch.len().div_ceil(2);
                    continue;
                }
            };
            done += batch.len();
            if vectors.iter().any(|it| it.len() != length) {
                return Err(failure("the model's vectors differ in length"));
            }
            let batch = Vectors::from_iter(keys.into_iter().map(String::from).zip(vectors));
            match bytes {
                MAX_TEXT_BYTES => vector_store::save(store.as_deref(), &shelf, &batch).await,
                // The failure may have been a passing one, so the next start tries the whole text.
                _ => (count, bytes) = (BATCH, MAX_TEXT_BYTES),
            }
            self.known.lock().1.extend(batch);
        }
        let found = self.look_up(&texts, length);
        found.map_err(|_| failure("the model's vectors are incomplete"))
    }

    /// The vectors of all `texts`, or else the texts that lack one, by key.
    fn look_up<'a>(
        &self,
        texts: &'a [Text],
        length: usize,
    ) -> Result<Vec<Vector>, BTreeMap<&'a str, &'a str>> {
        let (known_length, known) = &*self.known.lock();
        let get = |it: &Text| known.get(&it.key).filter(|_| *known_length == length);
        Option::from_iter(texts.iter().map(|it| get(it).cloned())).ok_or_else(|| {
            let missing = texts.iter().filter(|it| get(it).is_none());
            missing.map(|it| (&*it.key, &*it.text)).collect()
        })
    }

    fn make_room(&self, texts: &[Text]) {
        let known = &mut self.known.lock().1;
        if known.len() > MAX_KNOWN {
            let wanted = texts.iter().filter_map(|it| known.remove_entry(&it.key));
            *known = wanted.collect();
        }
    }

    /// Vectors of length 1, so that a dot product is a cosine.
    async fn embed(&self, texts: &[&str], limit: Duration) -> Result<Vec<Vector>> {
        if *self.resting_until.lock() > Some(Instant::now()) {
            return Err(failure("the model did not answer a moment ago"));
        }
        let vectors = timeout(limit, self.model.embed(texts))
            .await
            .map_err(|_| {
                *self.resting_until.lock() = Some(Instant::now() + REST);
                failure(&format!("the model did not answer in {limit:?}"))
            })??;
        let unit = |vector: Vec<f32>| {
            let norm = dot(&vector, &vector).sqrt().max(f32::MIN_POSITIVE);
            let is_sound = !vector.is_empty() && vector.iter().all(|it| (it / norm).is_finite());
            is_sound.then(|| vector.iter().map(|it| it / norm).collect())
        };
        Option::<Vec<_>>::from_iter(vectors.into_iter().map(unit))
            .filter(|vectors| vectors.len() == texts.len())
            .ok_or_else(|| failure("the model did not give a vector of numbers for each text"))
    }
}

/// In lanes, since the compiler may not reorder one long sum of floats.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        lanes = std::array::from_fn(|at| lanes[at] + a[at] * b[at]);
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    rest.chain(lanes).sum()
}

fn failure(message: &str) -> Error {
    Error::new(ErrorKind::ModelError, message)
}
