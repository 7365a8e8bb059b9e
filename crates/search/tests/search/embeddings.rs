//! The search by meaning, with a stand-in for the model.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolrack_core::{
    Error, ErrorKind, MemoryStore, Result, ToolDefinition, ToolFeed, ToolSet, async_trait,
};
use toolrack_search::{Embedder, Index, Search};

use crate::fixtures::{echo, feed, found};

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Up,
    Down,
    Silent,
    /// It refuses more than ten texts, and any over 500 bytes.
    Fussy,
    /// Another model answers, with longer vectors.
    Replaced,
    Answering(&'static [&'static [f32]]),
}

/// It knows that an umbrella has to do with rain, and a euro with money.
#[derive(Clone, Default)]
struct Model(Arc<Mutex<(State, Vec<String>)>>);

impl Model {
    fn set(&self, state: State) {
        self.0.lock().0 = state;
    }

    /// How many texts it has been sent since it was last asked this.
    fn sent(&self) -> usize {
        std::mem::take(&mut self.0.lock().1).len()
    }
}

#[async_trait]
impl Embedder for Model {
    fn id(&self) -> String {
        "stand-in".into()
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        assert!(texts.len() <= 32 && texts.iter().all(|it| it.len() <= 1000));
        self.0.lock().1.extend(texts.iter().map(|&it| it.into()));
        let state = self.0.lock().0;
        let vector = |text: &&str| {
            let has = |words: [&str; 2]| f32::from(words.iter().any(|it| text.contains(it)));
            let mut vector = vec![has(["rain", "umbrella"]), has(["money", "euro"]), 0.1];
            vector.resize(if let State::Replaced = state { 40 } else { 3 }, 0.0);
            vector
        };
        match state {
            State::Down => Err(Error::new(ErrorKind::ModelError, "down")),
            State::Fussy if texts.len() > 10 || texts.iter().any(|it| it.len() > 500) => {
                Err(Error::new(ErrorKind::ModelError, "too much"))
            }
            State::Silent => std::future::pending().await,
            State::Answering(vectors) => Ok(vectors.iter().map(|it| it.to_vec()).collect()),
            _ => Ok(texts.iter().map(vector).collect()),
        }
    }
}

fn definitions(forecast: &str) -> Vec<ToolDefinition> {
    let others = (0..40).map(|n| ToolDefinition::new(format!("other{n}"), "é".repeat(600)));
    let own = [("forecast", forecast), ("pay", "Sends money.")];
    let own = own.map(|(name, text)| ToolDefinition::new(name, text));
    others.chain(own).collect()
}

fn start(model: &Model, store: &MemoryStore) -> (Index, ToolFeed) {
    let feed = feed(definitions("Says if rain comes."));
    let tools = ToolSet::builder().feed(feed.clone()).store(store.clone());
    let search = Search::new().model(model.clone());
    (search.index(&tools.build().unwrap()), feed)
}

#[tokio::test]
async fn each_definition_is_embedded_once_also_across_restarts() {
    let (model, store) = (Model::default(), MemoryStore::new());
    let (index, feed) = start(&model, &store);
    let (a, b) = tokio::join!(found(&index, "umbrella?"), found(&index, "ten euro"));
    assert_eq!([&a[0], &b[0]], ["forecast", "pay"]);
    assert_eq!(model.sent(), 42 + 2);

    feed.replace(definitions("Tells of rain.").into_iter().map(echo));
    assert_eq!(found(&index, "umbrella?").await[0], "forecast");
    assert_eq!(model.sent(), 1 + 1);

    let (restarted, _) = start(&model, &store);
    assert_eq!(found(&restarted, "umbrella?").await, a);
    assert_eq!(model.sent(), 1);

    model.set(State::Replaced);
    assert_eq!(found(&restarted, "umbrella?").await, a);
    assert_eq!(model.sent(), 42 + 1);
    assert_eq!(found(&restarted, "other7").await[0], "other7");
}

#[tokio::test(start_paused = true)]
async fn while_the_model_fails_the_words_decide() {
    let model = Model::default();
    let (index, _feed) = start(&model, &MemoryStore::new());
    let query = "sends an umbrella";
    for failure in [
        State::Down,
        State::Answering(&[]),
        State::Answering(&[&[]]),
        State::Answering(&[&[f32::NAN]]),
        State::Answering(&[&[f32::INFINITY]]),
    ] {
        model.set(failure);
        assert_eq!(found(&index, query).await, ["pay"]);
    }
    model.set(State::Fussy);
    assert_eq!(found(&index, query).await[0], "forecast");

    model.set(State::Silent);
    model.sent();
    for _ in 0..3 {
        assert_eq!(found(&index, query).await, ["pay"]);
    }
    assert_eq!(model.sent(), 1, "only the first search waits");
    model.set(State::Up);
    tokio::time::sleep(Duration::from_secs(61)).await;
    assert_eq!(found(&index, query).await[0], "forecast");
}
