//! Ranks one list of tools: by name, by words, and by meaning.

mod bm25;
mod embeddings;
mod terms;
mod vector_store;
mod words;

use std::sync::{Arc, OnceLock};

use toolrack_core::{JsonObject, ListedTool, ToolList};

use self::bm25::{Bm25, Field, MAX_DOCUMENTS};
pub use self::embeddings::Embedder;
pub(crate) use self::embeddings::Embeddings;
use self::embeddings::Text;

/// The share of words in a score that has meaning too.
const WORDS_SHARE: f32 = 0.25;

#[derive(Default)]
pub(crate) struct Ranker {
    tools: Vec<ListedTool>,
    words: Bm25,
    /// The places of the tools, by the [`name_key`] of each name that they have.
    names: foldhash::HashMap<String, Vec<usize>>,
    texts: OnceLock<Arc<[Text]>>,
}

impl Ranker {
    pub(crate) fn new(list: &ToolList) -> Self {
        let mut ranker = Self::default();
        let mut words = bm25::Builder::default();
        for (place, tool) in for_models(list).take(MAX_DOCUMENTS).enumerate() {
            let (definition, name) = (tool.definition(), own_name(tool));
            let title = definition.details().get_string("title");
            words.add(Field::Name, name);
            words.add(Field::Prose, definition.server().unwrap_or_default());
            words.add(Field::Prose, title.as_deref().unwrap_or_default());
            words.add(Field::Prose, definition.description());
            for (name, schema) in parameters(tool).iter() {
                let schema = schema.as_object().unwrap_or_default();
                let description = schema.get_string("description").unwrap_or_default();
                words.add(Field::ParameterName, &name);
                words.add(Field::ParameterProse, &description);
                if let Some(choices) = schema.get("enum") {
                    words.add(Field::ParameterProse, choices.as_str());
                }
            }
            words.end_document();
            let alias = Some(tool.name()).filter(|it| *it != tool.id().name());
            for name in [tool.id().name(), name].into_iter().chain(alias) {
                let places = ranker.names.entry(name_key(name)).or_default();
                places.extend(Some(place).filter(|_| places.last() != Some(&place)));
            }
            ranker.tools.push(tool.clone());
        }
        ranker.names.remove("");
        ranker.words = words.finish();
        ranker
    }

    /// What a model embeds for each tool.
    pub(crate) fn texts(&self) -> Arc<[Text]> {
        let text = |tool: &ListedTool| {
            let (definition, parameters) = (tool.definition(), parameters(tool));
            let name = spelled_out([definition.server().unwrap_or_default(), own_name(tool)]);
            let parameters = spelled_out(parameters.iter().map(|(name, _)| name));
            Text::new(&format!(
                "{name}: {} {parameters}",
                definition.description()
            ))
        };
        let texts = || self.tools.iter().map(text).collect();
        Arc::clone(self.texts.get_or_init(texts))
    }

    /// The best `limit` tools. `likeness` is how near each one's meaning is to the query's.
    pub(crate) fn best(
        &self,
        query: &str,
        likeness: Option<Vec<f32>>,
        limit: usize,
    ) -> impl Iterator<Item = (&ListedTool, f32)> {
        let (mut scores, mut least) = (self.words.scores(query), 0.0);
        if let Some(likeness) = likeness {
            let both = standardised(&scores).zip(standardised(&likeness));
            let mixed = both.map(|(words, meaning)| WORDS_SHARE * (words - meaning) + meaning);
            (scores, least) = (mixed.collect(), f32::MIN);
        }
        let lead = 1.0 + 2.0 * scores.iter().fold(0.0, |most, it| it.abs().max(most));
        for &place in self.names.get(&name_key(query)).into_iter().flatten() {
            let is_literal = self.tools[place].name() == query.trim();
            scores[place] += if is_literal { 2.0 * lead } else { lead };
        }

        let mut places = Vec::from_iter((0..scores.len()).filter(|&it| scores[it] > least));
        let order = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
        if limit < places.len() {
            places.select_nth_unstable_by(limit, order);
            places.truncate(limit);
        }
        places.sort_unstable_by(order);
        places
            .into_iter()
            .map(move |place| (&self.tools[place], scores[place]))
    }
}

/// The tools of `list`, without those that are only for an app's page.
pub(crate) fn for_models(list: &ToolList) -> impl Iterator<Item = &ListedTool> {
    list.iter()
        .filter(|tool| tool.definition().is_visible_to("model"))
}

/// Its name without its server's. The server's spelling shows best where the words end, unless
/// the user has given it another name.
fn own_name(tool: &ListedTool) -> &str {
    let listed = tool.id().name();
    let Some(original) = tool.definition().original_name() else {
        return tool.name();
    };
    let unprefixed = listed.split_once("__").map_or(listed, |(_, name)| name);
    let is_renamed = original.is_ascii() && name_key(original) != name_key(unprefixed);
    if is_renamed { unprefixed } else { original }
}

/// What `get_user`, `getUser` and `get user` have in common.
fn name_key(name: &str) -> String {
    let letters = name.chars().filter(|it| it.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

fn parameters(tool: &ListedTool) -> JsonObject {
    let schema = tool.definition().input_schema().as_object();
    schema
        .and_then(|it| it.get_object("properties"))
        .unwrap_or_default()
}

/// Identifiers as lower-case words, which is what an embedding model has read most.
fn spelled_out(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut all = Vec::new();
    for name in names {
        all.extend(words::split(name.as_ref()).map(|word| word.text.to_lowercase()));
    }
    all.join(" ")
}

/// Each score's distance from the mean, in standard deviations.
fn standardised(scores: &[f32]) -> impl Iterator<Item = f32> {
    let count = scores.len() as f32;
    let mean = scores.iter().sum::<f32>() / count;
    let variance = scores.iter().map(|it| (it - mean).powi(2)).sum::<f32>() / count;
    let deviation = variance.sqrt().max(1e-4);
    scores.iter().map(move |it| (it - mean) / deviation)
}
