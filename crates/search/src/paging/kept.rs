//! Long results in a store.
//!
//! A result is a small record that says whose it is and how large, and a record for each part of its
//! text. So a page is read without the rest, and all results are weighed without their text.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use toolrack_core::{Error, ErrorKind, Json, Record, Result, Store};

const PARTS: &str = "result_parts";
const PART_BYTES: usize = 256 << 10;
const MAX_RESULTS: u32 = 1000;

pub(super) struct Shelf {
    pub(super) store: Arc<dyn Store>,
    /// That of the small records.
    pub(super) collection: String,
    pub(super) max_bytes: usize,
    pub(super) lifetime: Duration,
}

/// For each section of a result, the offsets at which its parts end.
#[derive(Default, Serialize, Deserialize)]
struct Layout {
    sections: Vec<Vec<usize>>,
}

impl Layout {
    fn of(record: &Record) -> Self {
        record.value().parse().unwrap_or_default()
    }

    fn bytes(&self) -> usize {
        self.sections.iter().filter_map(|ends| ends.last()).sum()
    }

    /// The key, the section and the range of each part.
    fn parts(&self, id: &str) -> Vec<(String, usize, Range<usize>)> {
        let mut parts = Vec::new();
        for (section, ends) in self.sections.iter().enumerate() {
            for (&start, &end) in [0].iter().chain(ends).zip(ends) {
                parts.push((format!("{id}.{section}.{start}"), section, start..end));
            }
        }
        parts
    }
}

impl Shelf {
    pub(super) async fn put(&self, id: &str, owner: &str, sections: [&str; 2]) -> Result<()> {
        let ends = |text: &str| {
            let parts = 1..=text.len().div_ceil(PART_BYTES);
            Vec::from_iter(parts.map(|n| text.floor_char_boundary(n * PART_BYTES)))
        };
        let layout = Layout {
            sections: sections.map(ends).into(),
        };
        let (bytes, max) = (layout.bytes(), self.max_bytes);
        if bytes > max {
            let message = format!("its {bytes} bytes are past the `max_kept_bytes` of {max}");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let expiry = SystemTime::now().checked_add(self.lifetime);
        let record = |key: &str, value| {
            let record = Record::new(key, value).with_group(owner);
            expiry.into_iter().fold(record, Record::with_expiry)
        };
        // First, so that replicas which keep results at the same moment count each other's.
        let head = record(id, Json::new(&layout)?);
        self.store.insert(&self.collection, &head, None).await?;
        self.make_room(id).await?;
        for (key, section, range) in layout.parts(id) {
            let part = record(&key, Json::new(&sections[section][range])?);
            let part = part.with_revision(head.revision());
            self.store.insert(PARTS, &part, None).await?;
        }
        // Whoever dropped it meanwhile has not seen the later parts.
        if self.store.get(&self.collection, id).await?.is_none() {
            self.remove(&head).await?;
            let message = format!("others have taken all of the `max_kept_bytes` of {max}");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        Ok(())
    }

    async fn remove(&self, head: &Record) -> Result<()> {
        let (id, revision) = (head.key(), head.revision());
        self.store.remove(&self.collection, id, revision).await?;
        for (key, ..) in Layout::of(head).parts(id) {
            self.store.remove(PARTS, &key, revision).await?;
        }
        Ok(())
    }

    /// Drops the oldest results of whoever has most, so that one caller cannot push out the others'.
    async fn make_room(&self, newest: &str) -> Result<()> {
        // No result counts for less than this, which caps their number too.
        let least = self.max_bytes / MAX_RESULTS as usize;
        let all = self
            .store
            .list(&self.collection, None, "", 2 * MAX_RESULTS)
            .await?;
        let weighed = all.iter().map(|it| (it, Layout::of(it).bytes().max(least)));
        let mut results = Vec::from_iter(weighed);
        let mut held = HashMap::<&str, usize>::new();
        for (record, bytes) in &results {
            *held.entry(record.group()).or_default() += bytes;
        }
        results.retain(|(record, _)| record.key() != newest);
        while held.values().sum::<usize>() > self.max_bytes {
            let order = |&at: &usize| {
                let record = results[at].0;
                (std::cmp::Reverse(held[record.group()]), record.expires_at())
            };
            let Some(oldest) = (0..results.len()).min_by_key(order) else {
                break;
            };
            let (record, bytes) = results.swap_remove(oldest);
            held.entry(record.group()).and_modify(|it| *it -= bytes);
            self.remove(record).await?;
        }
        Ok(())
    }

    /// One section of the result `id`, if that is `owner`'s.
    pub(super) async fn get(self, id: &str, owner: &str, section: usize) -> Result<Option<Kept>> {
        let head = self.store.get(&self.collection, id).await?;
        let layout = head
            .filter(|it| it.group() == owner)
            .map(|it| Layout::of(&it));
        let mut parts = layout.unwrap_or_default().parts(id);
        parts.retain(|(_, of, _)| *of == section);
        let store = self.store;
        Ok((!parts.is_empty()).then_some(Kept { store, parts }))
    }
}

/// One text in the store.
pub(super) struct Kept {
    store: Arc<dyn Store>,
    parts: Vec<(String, usize, Range<usize>)>,
}

impl Kept {
    pub(super) fn len(&self) -> usize {
        self.parts.last().map_or(0, |(.., range)| range.end)
    }

    /// The parts that `wanted` touches, and the offset at which they start.
    pub(super) async fn text(&self, wanted: Range<usize>) -> Result<(usize, String)> {
        let (mut start, mut text) = (wanted.start, String::new());
        for (key, _, range) in &self.parts {
            if range.start < wanted.end && wanted.start < range.end {
                let part = self.store.get(PARTS, key).await?.ok_or_else(gone)?;
                text += &part.value().as_string().ok_or_else(gone)?;
                start = start.min(range.start);
            }
        }
        Ok((start, text))
    }
}

/// Another caller's result looks the same.
pub(super) fn gone() -> Error {
    let message = "no result is kept under this `id`; it may have expired. The call that gave it \
                   has run, so repeat that only if it is safe to";
    Error::new(ErrorKind::InvalidArguments, message)
}
