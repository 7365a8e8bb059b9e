//! An inverted index in memory, scored by BM25 with a weight for each field.
//!
//! It is one sorted array of numbers. Most pairs of words occur once, and a table with a list for
//! each takes five times as long to build.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashMap;

use super::terms::{Stem, Term};
use super::words;

/// How soon more uses of a term stop counting.
const K1: f32 = 1.3;
/// How much a document's length counts against it.
const B: f32 = 0.75;

/// A loose term that is more common would take most of the time, and say next to nothing.
const MAX_LOOSE_POSTINGS: usize = 1000;
pub(super) const MAX_DOCUMENTS: usize = 1 << 20;

/// A part of a tool's definition, with what each of its words counts for, in tenths.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Name = 30,
    Prose = 10,
    ParameterName = 5,
    ParameterProse = 3,
}

/// From the top: a term, a document, and how often it has the term, in tenths.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Posting(u64);

impl Posting {
    const MAX_TENTHS: u64 = (1 << 10) - 1;

    fn new(term: Term, document: usize, tenths: u64) -> Self {
        Self(term.0 << 30 | (document as u64) << 10 | tenths.min(Self::MAX_TENTHS))
    }

    fn term(self) -> Term {
        Term(self.0 >> 30)
    }

    fn document(self) -> usize {
        (self.0 >> 10) as usize % MAX_DOCUMENTS
    }

    fn tenths(self) -> u64 {
        self.0 & Self::MAX_TENTHS
    }
}

#[derive(Default)]
pub(super) struct Bm25 {
    postings: Vec<Posting>,
    /// Pairs of a loose term and a stem that has it, sorted. Only stems have postings.
    relatives: Vec<(Term, Term)>,
    /// For each document, the count at which a term has half its full score.
    half_counts: Vec<f32>,
}

impl Bm25 {
    /// Every document's score. It is 0 for one that has no term of `query`.
    pub(super) fn scores(&self, query: &str) -> Vec<f32> {
        let documents = self.half_counts.len();
        let (mut scores, mut tenths) = (vec![0.0; documents], vec![0; documents]);
        let mut having = Vec::new();
        for (term, weight) in weighted_terms(query) {
            for posting in self.postings_of(term).into_iter().flatten() {
                let document = posting.document();
                if tenths[document] == 0 {
                    having.push(document);
                }
                tenths[document] += posting.tenths() as u32;
            }
            let rarity = ((documents - having.len()) as f32 + 0.5) / (having.len() as f32 + 0.5);
            let full_score = weight * rarity.ln_1p() * (K1 + 1.0);
            for document in having.drain(..) {
                let count = std::mem::take(&mut tenths[document]) as f32;
                scores[document] += full_score * count / (count + self.half_counts[document]);
            }
        }
        scores
    }

    fn postings_of(&self, term: Term) -> Vec<&[Posting]> {
        let own = |stem| run_of(&self.postings, stem, |it| it.term());
        let stems = run_of(&self.relatives, term, |it| it.0);
        let mut runs = Vec::from_iter(stems.iter().map(|it| own(it.1)));
        if runs.iter().map(|run| run.len()).sum::<usize>() > MAX_LOOSE_POSTINGS {
            runs.clear();
        }
        runs.push(own(term));
        runs
    }
}

/// The items of `sorted` that have `term`.
fn run_of<T>(sorted: &[T], term: Term, term_of: impl Fn(&T) -> Term) -> &[T] {
    let rest = &sorted[sorted.partition_point(|it| term_of(it) < term)..];
    &rest[..rest.partition_point(|it| term_of(it) == term)]
}

/// In order, so that the sums are the same in every process.
fn weighted_terms(query: &str) -> BTreeMap<Term, f32> {
    let (mut weights, mut previous) = (BTreeMap::<_, f32>::new(), None);
    let mut add = |(term, weight): (Term, f32)| {
        let most = weights.entry(term).or_default();
        *most = most.max(weight);
    };
    for word in words::split(query) {
        let stem = Stem::of(word.text, |term, weight| add((term, weight)));
        add(stem.term());
        if let Some(joined) = word.joined {
            add(Stem::of(joined, |_, _| {}).term());
        }
        if !stem.is_filler(&word)
            && let Some(previous) = previous.replace(stem)
        {
            add(stem.term_after(previous));
        }
    }
    weights
}

#[derive(Default)]
pub(super) struct Builder {
    index: Bm25,
    /// By the hash of each word seen so far. Without it, most of the time would go to stemming.
    stems: HashMap<u64, Stem>,
    /// Of the documents that have ended, and of the current one, in tenths.
    lengths: Vec<u64>,
    length: u64,
}

impl Builder {
    /// Adds to the current document.
    pub(super) fn add(&mut self, field: Field, text: &str) {
        let mut previous = None;
        for word in words::split(text) {
            let stem = self.stem_of(word.text);
            // Every word of a name matters, as `me` does in `get_me`.
            if field == Field::Name || !stem.is_filler(&word) {
                self.count(field, stem.term().0);
            }
            if stem.is_filler(&word) {
                continue;
            }
            self.length += field as u64;
            if let Some(joined) = word.joined {
                self.count(field, Stem::of(joined, |_, _| {}).term().0);
            }
            if field != Field::ParameterProse
                && let Some(previous) = previous.replace(stem)
            {
                self.count(field, stem.term_after(previous).0);
            }
        }
    }

    fn count(&mut self, field: Field, term: Term) {
        let posting = Posting::new(term, self.lengths.len(), field as u64);
        self.index.postings.push(posting);
    }

    fn stem_of(&mut self, word: &str) -> Stem {
        let key = self.stems.hasher().hash_one(word);
        *self.stems.entry(key).or_insert_with(|| {
            let mut loose = Vec::new();
            let stem = Stem::of(word, |term, _| loose.push(term));
            let relatives = loose.into_iter().map(|term| (term, stem.term().0));
            self.index.relatives.extend(relatives);
            stem
        })
    }

    pub(super) fn end_document(&mut self) {
        self.lengths.push(std::mem::take(&mut self.length));
    }

    pub(super) fn finish(self) -> Bm25 {
        let Bm25 {
            mut postings,
            mut relatives,
            ..
        } = self.index;
        postings.sort_unstable();
        postings.dedup_by(|next, kept| {
            let is_same = (next.term(), next.document()) == (kept.term(), kept.document());
            if is_same {
                *kept = Posting::new(kept.term(), kept.document(), kept.tenths() + next.tenths());
            }
            is_same
        });
        postings.shrink_to_fit();
        relatives.sort_unstable();
        relatives.dedup();

        let mean = self.lengths.iter().sum::<u64>().max(1) as f32 / self.lengths.len() as f32;
        let half_count = |&length: &u64| 10.0 * K1 * (1.0 - B + B * length as f32 / mean);
        Bm25 {
            postings,
            relatives,
            half_counts: self.lengths.iter().map(half_count).collect(),
        }
    }
}
