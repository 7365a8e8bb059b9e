//! `npx` and `uvx`, which keep a server's package in a cache.
//!
//! A server that could write the user's cache could change what other programs run. So each has
//! one of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tokio::process::Command;
use toolrack_core::file;

use super::Launch;
use crate::digest::hex_digest;

/// Where the user names a registry.
const REGISTRY_SETTINGS: [&str; 2] = [".npmrc", "uv.toml"];

#[derive(Clone, Copy)]
enum Kind {
    Npm,
    Uv,
}

pub(super) struct Launcher {
    kind: Kind,
    pub(super) cache: PathBuf,
}

pub(crate) fn is_launcher(program: &Path) -> bool {
    Kind::of(program).is_some()
}

impl Kind {
    fn of(program: &Path) -> Option<Self> {
        match program.file_name()?.to_str()? {
            "npm" | "npx" => Some(Self::Npm),
            "uv" | "uvx" => Some(Self::Uv),
            _ => None,
        }
    }
}

impl Launcher {
    /// It makes the cache. A download begins with an empty one, since the server may have put in it
    /// what it must not send.
    pub(super) fn of(
        launch: &Launch<'_>,
        server: &str,
        is_download: bool,
    ) -> io::Result<Option<Self>> {
        let Some(kind) = Kind::of(&launch.program) else {
            return Ok(None);
        };
        let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let caches = named.filter(|it| it.is_absolute());
        let caches = caches.unwrap_or_else(|| launch.home.join(".cache"));
        let project = hex_digest(launch.cwd.as_os_str().as_encoded_bytes());
        let cache = caches.join(format!("toolrack/sandboxes/{server}-{}", &project[..16]));
        let make = || {
            if is_download && cache.exists() {
                set_aside(&cache, kind)?;
            }
            file::make_private_folder(&cache)
        };
        make().map_err(|cause| {
            io::Error::other(format!("its sandbox cannot make {cache:?}: {cause}"))
        })?;
        Ok(Some(Self { kind, cache }))
    }

    /// The programs that it looks for on the `PATH`.
    pub(super) fn runtimes(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Npm => &["node"],
            Kind::Uv => &["python3", "python", "uv"],
        }
    }

    /// Where it finds what it need not download.
    pub(super) fn installed(&self, launch: &Launch<'_>) -> Vec<PathBuf> {
        match self.kind {
            Kind::Npm => {
                let folders = launch.cwd.ancestors();
                folders
                    .flat_map(|it| ["node_modules", "package.json"].map(|name| it.join(name)))
                    .collect()
            }
            Kind::Uv => {
                let named = launch.variable("UV_PYTHON_INSTALL_DIR").map(PathBuf::from);
                let usual = launch.home.join(".local/share/uv/python");
                named.into_iter().chain([usual]).collect()
            }
        }
    }

    pub(super) fn set_up(&self, command: &mut Command, is_offline: bool) {
        let offline = match self.kind {
            Kind::Npm => {
                command.env("npm_config_cache", &self.cache);
                command.env("npm_config_update_notifier", "false");
                "npm_config_offline"
            }
            Kind::Uv => {
                command.env("UV_CACHE_DIR", self.cache.join("cache"));
                command.env("UV_TOOL_DIR", self.cache.join("tools"));
                "UV_OFFLINE"
            }
        };
        command.envs(is_offline.then_some((offline, "true")));
    }
}

/// Some servers keep their data beside their code, so a cache with a package is never deleted.
fn set_aside(cache: &Path, kind: Kind) -> io::Result<()> {
    let packages = match kind {
        Kind::Npm => "_npx",
        Kind::Uv => "cache/archive-v0",
    };
    if !cache
        .join(packages)
        .read_dir()
        .is_ok_and(|mut it| it.next().is_some())
    {
        return std::fs::remove_dir_all(cache);
    }
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let aside = cache.with_added_extension(now.to_string());
    tracing::warn!(
        "the earlier package, and any data that it keeps beside its code, is now in {aside:?}"
    );
    std::fs::rename(cache, aside)
}

/// Whether a download may read `path`, one of a sandbox's `read` paths.
pub(super) fn is_registry_setting(path: &Path) -> bool {
    REGISTRY_SETTINGS.iter().any(|it| path.ends_with(it))
}
