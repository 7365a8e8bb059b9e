//! Where a server is: what tells it from another of the same name, and where its paths start.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::server::Source;
use crate::{Server, secrets};

impl Server {
    /// A digest of the URL and headers, or of the command, arguments, variables and folder. What
    /// looks like a secret is left out, so that rotating one voids no approval.
    pub(crate) fn address(&self) -> Option<Arc<str>> {
        let parts = match &self.source {
            Source::Url { url, .. } => {
                let headers = self.http.headers.iter();
                let headers = headers
                    .map(|(name, value)| (name.to_lowercase(), public(name, value.expose())));
                json!([
                    public("", url.expose().trim()),
                    BTreeMap::from_iter(headers)
                ])
            }
            Source::Command(program) => {
                let words = Vec::from_iter(
                    [program]
                        .into_iter()
                        .chain(&self.process.args)
                        .map(|word| word.to_string_lossy()),
                );
                let words = secrets::with_flags(words.iter().map(AsRef::as_ref));
                let words = Vec::from_iter(words.map(|(flag, value)| (flag, public(flag, value))));
                let passed = self.process.pass_env.iter();
                let passed = passed
                    .filter_map(|name| Some((name, public(name, &std::env::var(name).ok()?))));
                let given = self
                    .process
                    .env
                    .iter()
                    .map(|(name, value)| (name, public(name, value.expose())));
                json!([
                    words,
                    BTreeMap::from_iter(passed.chain(given)),
                    self.folder().to_string_lossy()
                ])
            }
            Source::Streams { .. } => return None,
        };
        let digest = Sha256::digest(parts.to_string());
        Some(String::from_iter(digest.iter().map(|byte| format!("{byte:02x}"))).into())
    }

    /// A child's own folder, and those among its arguments, which file servers take as their roots.
    pub(crate) fn folders(&self) -> Arc<[PathBuf]> {
        let own = self.folder();
        let roots = self
            .process
            .args
            .iter()
            .map(|arg| own.join(arg).components().collect());
        let roots = Vec::from_iter(roots.filter(|root: &PathBuf| *root != own && root.is_dir()));
        [own].into_iter().chain(roots).collect()
    }

    fn folder(&self) -> PathBuf {
        let folder = self.process.cwd.clone().unwrap_or_else(|| ".".into());
        folder.canonicalize().unwrap_or(folder)
    }
}

/// The part of a setting's `value` that says where to go, rather than who is asking.
fn public(name: &str, value: &str) -> String {
    match Url::parse(value) {
        Ok(mut url) if url.has_host() => {
            let pairs = url.query_pairs().into_owned();
            let pairs =
                Vec::from_iter(pairs.filter(|(name, value)| !secrets::is_secret(name, value)));
            let _ = url.set_password(None);
            url.query_pairs_mut().clear().extend_pairs(pairs);
            url.into()
        }
        _ if secrets::is_secret(name, value) => String::new(),
        _ => value.to_owned(),
    }
}
