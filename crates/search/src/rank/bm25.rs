//! An inverted index in memory, scored by BM25 with a weight for each field.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::terms::Form;
use super::words;

/// How soon more uses of a term stop counting.
const K1: f32 = 1.3;
/// How much a document's length counts against it.
const B: f32 = 0.75;

#[derive(Default)]
pub(super) struct Bm25 {
    /// Each term's place in `postings`.
    terms: HashMap<Box<str>, usize>,
    /// For each term, the documents that have it, and what it adds to each one's score. In a
    /// [`Builder`], that is still how often it occurs.
    postings: Vec<Vec<(u32, f32)>>,
    lengths: Vec<f32>,
}

impl Bm25 {
    /// Every document's score. It is 0 for one that has no term of `query`.
    pub(super) fn scores(&self, query: &str) -> Vec<f32> {
        // Sorted, so that the sums are the same in every process.
        let (mut weights, mut previous) = (BTreeMap::<_, f32>::new(), None);
        for word in words::split(query) {
            let form = Form::of(word.text);
            let mut terms = form.terms();
            terms.extend(word.joined.map(|it| (Form::of(it).stem, 1.0)));
            if !form.is_filler(&word)
                && let Some(previous) = previous.replace(form.stem.clone())
            {
                terms.push((previous + &form.stem, form.pair_weight()));
            }
            for (term, weight) in terms {
                let most = weights.entry(term).or_default();
                *most = most.max(weight);
            }
        }
        let mut scores = vec![0.0; self.lengths.len()];
        for (term, weight) in weights {
            let postings = self.terms.get(&*term).map(|&it| &self.postings[it]);
            for &(document, score) in postings.into_iter().flatten() {
                scores[document as usize] += weight * score;
            }
        }
        scores
    }

    fn place_of(&mut self, term: &str) -> usize {
        self.terms.get(term).copied().unwrap_or_else(|| {
            self.terms.insert(term.into(), self.postings.len());
            self.postings.push(Vec::new());
            self.postings.len() - 1
        })
    }

    /// Counts a term for the document that is being added.
    fn count(&mut self, term: usize, weight: f32) {
        let (postings, document) = (&mut self.postings[term], self.lengths.len() as u32);
        match postings.last_mut() {
            Some((last, count)) if *last == document => *count += weight,
            _ => postings.push((document, weight)),
        }
    }
}

#[derive(Default)]
pub(super) struct Builder {
    index: Bm25,
    /// The words seen so far, with the places of their terms. Most of the time would go to stemming.
    known: HashMap<Box<str>, (Form, Vec<usize>)>,
    length: f32,
    pair: String,
}

impl Builder {
    /// Adds a field of the current document. Each of its words counts `weight` times.
    pub(super) fn add(&mut self, text: &str, weight: f32) {
        self.add_field(text, weight, false);
    }

    /// The same for a field in which every word matters, as `me` does in `get_me`.
    pub(super) fn add_name(&mut self, text: &str, weight: f32) {
        self.add_field(text, weight, true);
    }

    fn add_field(&mut self, text: &str, weight: f32, keeps_fillers: bool) {
        let Self { index, pair, .. } = self;
        pair.clear();
        for word in words::split(text) {
            let (form, terms) = match self.known.get(word.text) {
                Some(known) => known,
                None => {
                    let form = Form::of(word.text);
                    let terms = form.terms().into_iter();
                    let terms = terms.map(|(term, _)| index.place_of(&term)).collect();
                    self.known.entry(word.text.into()).or_insert((form, terms))
                }
            };
            let is_filler = form.is_filler(&word);
            if keeps_fillers || !is_filler {
                terms.iter().for_each(|&term| index.count(term, weight));
            }
            if is_filler {
                continue;
            }
            self.length += weight;
            if let Some(joined) = word.joined {
                let term = index.place_of(&Form::of(joined).stem);
                index.count(term, weight);
            }
            if !pair.is_empty() {
                pair.push_str(&form.stem);
                let term = index.place_of(pair);
                index.count(term, weight);
            }
            form.stem.clone_into(pair);
        }
    }

    pub(super) fn end_document(&mut self) {
        self.index.lengths.push(std::mem::take(&mut self.length));
    }

    pub(super) fn finish(mut self) -> Bm25 {
        let Bm25 {
            postings, lengths, ..
        } = &mut self.index;
        let documents = lengths.len() as f32;
        let mean_length = (lengths.iter().sum::<f32>() / documents).max(1.0);
        for postings in postings {
            let having = postings.len() as f32;
            let rarity = ((documents - having + 0.5) / (having + 0.5)).ln_1p();
            for (document, count) in postings {
                let length = 1.0 - B + B * lengths[*document as usize] / mean_length;
                *count = rarity * *count * (K1 + 1.0) / (*count + K1 * length);
            }
        }
        self.index
    }
}
