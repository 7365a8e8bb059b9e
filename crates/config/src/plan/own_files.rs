//! The files that hold a config's policy, secrets and records.

use std::path::PathBuf;

use toolrack_core::file::OWN_FOLDER;
use toolrack_protocol_mcp_client::Sandbox;

use crate::Config;
use crate::imports::Imported;
use crate::lock_file::{self, LockFile};
use crate::text::Text;

#[derive(Default)]
pub(super) struct OwnFiles {
    /// The config, and the editors' files that it imports.
    policy: Vec<PathBuf>,
    lock: Option<PathBuf>,
    /// What `${file:…}` names.
    secrets: Vec<PathBuf>,
    /// Files such as a server's `env_file`, which can make it run any code. People edit them too.
    server_secrets: Vec<PathBuf>,
    /// Our own, and that of the log-ins.
    folders: Vec<PathBuf>,
    /// It is here even for a job that does not open it.
    audit: Option<PathBuf>,
    pub(super) store: Vec<PathBuf>,
}

impl OwnFiles {
    pub(super) async fn of(config: &Config, imported: &Imported) -> Self {
        let (expand, source, mut files) =
            (&config.expander, &config.expander.source, Self::default());
        files.policy = [&imported.lists[..], &imported.rule_files].concat();
        if config.has_file {
            files
                .policy
                .extend([source.path(), source.resolve("toolrack.toml")]);
            files.lock = Some(LockFile::beside(source).path);
            files.folders.push(source.resolve(OWN_FOLDER));
            files.secrets.extend(source.referenced_files());
        }
        for text in secret_paths(config) {
            let path = expand.text(text).await;
            files
                .server_secrets
                .extend(path.map(|it| source.resolve(&it)));
        }
        for entry in imported.entries.values() {
            files
                .server_secrets
                .extend(entry.files_with(|name| expand.lookup(name)));
        }
        #[cfg(feature = "login")]
        files.folders.extend(super::logins::folder());
        if let Some(audit) = &config.document.audit {
            files.audit = audit.path(expand).await.ok();
        }
        files
    }

    /// Those that a call must not name unasked.
    pub(super) fn protected(&self) -> Vec<PathBuf> {
        let files = self.policy.iter().chain(&self.lock).chain(&self.folders);
        let files = files
            .chain(&self.secrets)
            .chain(&self.audit)
            .chain(&self.store);
        files.cloned().collect()
    }

    pub(super) fn keep_from(&self, sandbox: &Sandbox) -> Sandbox {
        let mut sandbox = self
            .folders
            .iter()
            .fold(sandbox.clone(), Sandbox::reserve_folder);
        for (path, text) in [(&self.lock, lock_file::STAND_IN), (&self.audit, "")] {
            sandbox = path
                .iter()
                .fold(sandbox, |it, path| it.reserve_file(path, text));
        }
        let secrets = [&self.secrets[..], &self.server_secrets, &self.store].concat();
        sandbox
            .deny_write(self.policy.iter().filter(|it| it.exists()).chain(&secrets))
            .deny_read(secrets.iter().chain(&self.audit))
    }
}

fn secret_paths(config: &Config) -> Vec<&Text> {
    let document = &config.document;
    let env_files = document.servers.values().map(|it| &it.value.env_file);
    let token_file = document.vault.iter().map(|it| &it.value.token_file);
    let paths = env_files.chain(token_file).flatten();
    paths.filter(|it| !it.reads_vault()).collect()
}
