//! An `agentxchain.json` and its folder.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolrack_core::{Error, ErrorKind, Result};

use crate::document::Document;
use crate::runtime::Runtime;
use crate::text::{self, quote, quote_all};

/// The roles and runtimes of an `agentxchain.json`. Its folder is the project root.
///
/// ```no_run
/// use std::time::Duration;
/// use toolrack_adapter_agentxchain::Project;
///
/// # async fn example() -> toolrack_core::Result<()> {
/// let project = Project::load("agentxchain.json")?.timeout(Duration::from_secs(300));
/// assert!(project.check().await.is_ok());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Project {
    root: PathBuf,
    pub(crate) timeout: Option<Duration>,
    /// A broken entry is kept as its error, so that it costs only itself.
    pub(crate) runtimes: Vec<(String, Result<Runtime>)>,
    roles: Vec<(String, Result<String>)>,
}

impl Project {
    /// How long a turn may take with no `deadline_at` and no [`timeout`](Self::timeout): 20 minutes.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20 * 60);

    /// Reads the file. A mistake inside one role or runtime is reported when that one is used.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, kind) = (path.as_ref(), ErrorKind::InvalidConfig);
        let unreadable = |cause| text::unreadable(path, &cause, kind);
        let bytes = text::read(path).map_err(unreadable)?;
        let document = Document::new(&path.display().to_string(), &bytes, kind)?;
        // Only the folder is resolved: the file may be a link to one that projects share.
        let root = std::path::absolute(path)
            .and_then(|file| file.parent().unwrap_or(&file).canonicalize())
            .map_err(unreadable)?;

        let tree = document.parse()?;
        let top = document.members(&tree, "the file")?;
        let missing =
            || document.error(&tree, "there is no `runtimes`; is this AgentXchain's file?");
        let runtimes = document.members(top.get("runtimes").ok_or_else(missing)?, "`runtimes`")?;
        let runtimes = runtimes
            .iter()
            .map(|(name, entry)| (name.to_owned(), Runtime::read(&document, entry, &root)))
            .collect();
        let mut roles = Vec::new();
        if let Some(written) = top.get("roles") {
            for (name, entry) in document.members(written, "`roles`")?.iter() {
                let runtime = document.members(entry, "a role").and_then(|role| {
                    let missing = || document.error(entry, "the role names no `runtime`");
                    document.word(&role, "runtime")?.ok_or_else(missing)
                });
                roles.push((name.to_owned(), runtime));
            }
        }
        Ok(Self {
            root,
            timeout: None,
            runtimes,
            roles,
        })
    }

    /// Sets how long a turn's call may take, silent or not, in place of the time until its
    /// `deadline_at`. Connecting has the same time again, up to 60 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// The project root, absolute and without links.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The runtime called `name`, or else that of the role called so, with its own name.
    pub(crate) fn find(&self, name: &str) -> Result<&(String, Result<Runtime>)> {
        let runtime = |name: &str| self.runtimes.iter().find(|(known, _)| known == name);
        if let Some(found) = runtime(name) {
            return Ok(found);
        }
        let runtimes = quote_all(self.runtimes.iter().map(|(name, _)| name));
        let role = self.roles.iter().find(|(known, _)| known == name);
        let name = quote(name);
        let problem = match role {
            Some((_, named)) => {
                let named = named.clone()?;
                if let Some(found) = runtime(&named) {
                    return Ok(found);
                }
                let named = quote(&named);
                format!("the role {name} names the unknown runtime {named}; runtimes: {runtimes}")
            }
            None => {
                let roles = quote_all(self.roles.iter().map(|(name, _)| name));
                format!("no runtime or role is called {name}; runtimes: {runtimes}; roles: {roles}")
            }
        };
        Err(Error::new(ErrorKind::InvalidConfig, problem))
    }
}

/// Leaves out commands, URLs and headers.
impl fmt::Debug for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runtimes: Vec<_> = self.runtimes.iter().map(|(name, _)| name).collect();
        f.debug_struct("Project")
            .field("root", &self.root)
            .field("runtimes", &runtimes)
            .finish_non_exhaustive()
    }
}
