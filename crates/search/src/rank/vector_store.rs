//! Vectors in the store, so that a restart or another replica need not ask for them again.
//!
//! It is a cache: what cannot be read or written is asked for anew.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use toolrack_core::{Record, Store};

use crate::digest;

/// A record has one batch, as Base64 of little-endian floats by key. A group has one model's.
const COLLECTION: &str = "embeddings";
const MAX_RECORDS: u32 = 1000;
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(super) type Vector = Arc<[f32]>;
pub(super) type Vectors = foldhash::HashMap<String, Vector>;

pub(super) async fn load(store: Option<&dyn Store>, shelf: &str, length: usize) -> Vectors {
    let Some(store) = store else {
        return Vectors::default();
    };
    let records = store.list(COLLECTION, Some(shelf), "", MAX_RECORDS).await;
    let records = records.inspect_err(|error| tracing::warn!("no stored embeddings: {error:#}"));
    let decode = |(key, text): (String, String)| {
        let bytes = BASE64_STANDARD.decode(text).ok()?;
        let vector = Vector::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
        (vector.len() == length).then_some((key, vector))
    };
    let batches = records.into_iter().flatten();
    batches
        .filter_map(|record| record.value().parse::<BTreeMap<String, String>>().ok())
        .flatten()
        .filter_map(decode)
        .collect()
}

pub(super) async fn save(store: Option<&dyn Store>, shelf: &str, batch: &Vectors) {
    let Some(store) = store else { return };
    let encode = |vector: &Vector| {
        BASE64_STANDARD.encode(Vec::from_iter(
            vector.iter().flat_map(|it| it.to_le_bytes()),
        ))
    };
    let batch = BTreeMap::from_iter(batch.iter().map(|(key, vector)| (key, encode(vector))));
    let key = digest(json!([shelf, Vec::from_iter(batch.keys())]));
    let record = Record::new(key, json!(batch))
        .with_group(shelf)
        .with_expiry(SystemTime::now() + LIFETIME);
    if let Err(error) = store.insert(COLLECTION, &record, Some(MAX_RECORDS)).await {
        tracing::debug!("embeddings were not stored: {error:#}");
    }
}
