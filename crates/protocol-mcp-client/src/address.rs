//! Where a server is: what tells it from another of the same name, and where its paths start.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use toolrack_core::Secret;

use crate::connection::ListFile;
use crate::digest::hex_digest;
use crate::offer::Roots;
use crate::secrets::{public, without_secrets};
use crate::server::Source;
use crate::{Offer, Server, Start};

impl Server {
    /// A digest of the URL and headers, or of the command, arguments, variables and folder. What is
    /// surely a secret is left out, so that rotating one voids no approval.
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
                let words = self.process.args.iter().map(|word| word.to_string_lossy());
                let words = without_secrets(&Vec::from_iter(words).join("\0"));
                let passed = self.process.pass_env.iter();
                let passed = passed
                    .filter_map(|name| Some((name, public(name, &std::env::var(name).ok()?))));
                let given = self
                    .process
                    .env
                    .iter()
                    .map(|(name, value)| (name, public(name, value.expose())));
                json!([
                    without_secrets(&program.to_string_lossy()),
                    words,
                    BTreeMap::from_iter(passed.chain(given)),
                    self.folder().to_string_lossy()
                ])
            }
            Source::Streams { .. } => return None,
        };
        Some(hex_digest(parts.to_string()).into())
    }

    /// Whether `other` is the same URL, or the same command in the same folder with the same
    /// variables. Secrets and headers do not count.
    pub fn has_place_of(&self, other: &Self) -> bool {
        let place = |server: &Self| {
            let mut server = server.clone();
            server.http.headers.clear();
            server.address()
        };
        place(self).is_some_and(|own| Some(own) == place(other))
    }

    /// A tool filter of this server that `other` lacks, as key and pattern, or its sandbox.
    pub fn restriction_beyond(&self, other: &Self) -> Option<String> {
        let is_freed = self.confinement().is_some() && other.confinement().is_none();
        let sandbox = is_freed.then(|| "a `sandbox`".to_owned());
        self.filter.beyond(&other.filter).or(sandbox)
    }

    /// A digest of every setting, secrets included.
    pub(crate) fn fingerprint(&self) -> Option<String> {
        fn exposed(pairs: &[(String, Secret)]) -> Vec<(&String, &str)> {
            pairs.iter().map(|it| (&it.0, it.1.expose())).collect()
        }
        let (process, http) = (&self.process, &self.http);
        let source = match &self.source {
            Source::Command(program) => format!("{program:?}"),
            Source::Url { url, legacy_sse } => format!("{legacy_sse} {}", url.expose()),
            Source::Streams { .. } => return None,
        };
        let signers = match http.signers.len() {
            0 => None,
            count => Some((count, http.signers_tag.as_ref()?.expose())),
        };
        let endpoint = http.sse_endpoint.as_ref().map(Secret::expose);
        let all = (
            (source, &self.common, &self.filter, &self.roots),
            (&process.args, exposed(&process.env), &process.pass_env),
            (process.inherit_env, &process.cwd, &process.sandbox),
            (
                exposed(&http.headers),
                signers,
                &http.ca_certificate,
                endpoint,
                http.is_http1_only,
            ),
        );
        Some(hex_digest(format!("{all:?}")))
    }

    /// A server's lists can also depend on what we tell it that we can do.
    pub(crate) fn list_file(&self) -> Option<ListFile> {
        let (common, version) = (&self.common, env!("CARGO_PKG_VERSION"));
        let folder = self.definitions_folder.as_ref();
        let folder = folder.filter(|_| common.start == Start::Lazy)?;
        let prompts = common.may_offer(Offer::Prompts);
        let terms = (common.protocol, common.sampling, prompts, &self.roots);
        Some(ListFile {
            path: folder.join(format!("{}.json", self.name)),
            key: hex_digest(format!("{version} {:?} {terms:?}", self.address()?)),
        })
    }

    /// A child's own folder, its roots, and the folders among its arguments, which file servers
    /// take as roots too.
    pub(crate) fn folders(&self) -> Arc<[PathBuf]> {
        let own = self.folder();
        let roots = self
            .process
            .args
            .iter()
            .map(|arg| own.join(arg).components().collect());
        let roots = Vec::from_iter(roots.filter(|root: &PathBuf| *root != own && root.is_dir()));
        let named = match &self.roots {
            Roots::Fixed(folders) => &folders[..],
            _ => &[],
        };
        let named = named.iter().flat_map(|folder| folder.canonicalize());
        [own].into_iter().chain(roots).chain(named).collect()
    }

    fn folder(&self) -> PathBuf {
        let folder = self.process.cwd.clone().unwrap_or_else(|| ".".into());
        folder.canonicalize().unwrap_or(folder)
    }
}
