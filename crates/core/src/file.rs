//! The files that toolrack's crates keep: written whole, and out of others' sight where need be.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The folder beside a config for what must not be committed.
pub const OWN_FOLDER: &str = ".toolrack";

/// `toolrack` in `XDG_STATE_HOME`, which by default is `~/.local/state`.
pub fn state_folder() -> Option<PathBuf> {
    // A relative path would lead into whatever project is at hand.
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = std::env::home_dir().map(|home| home.join(".local/state"));
    let state = named.into_iter().chain(usual).find(|it| it.is_absolute());
    Some(state?.join("toolrack"))
}

/// Makes `folder` and those above it. An [`OWN_FOLDER`] among them is for its owner alone, and git
/// ignores it.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    let mut folders = folder.ancestors();
    if let Some(own) = folders.find(|it| it.file_name().is_some_and(|name| name == OWN_FOLDER)) {
        fs::create_dir_all(own.parent().unwrap_or(own))?;
        make_private_folder(own)?;
        if !fs::exists(own.join(".gitignore"))? {
            fs::write(own.join(".gitignore"), "*\n")?;
        }
    }
    fs::create_dir_all(folder)
}

/// Makes `folder` and those above it, for their owner alone.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Writes a file so that a reader sees the old content or the new, also after a crash. The file
/// keeps its mode, and a link stays a link.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut builder = tempfile::Builder::new();
    // Less the umask, like any new file.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let draft = builder.prefix(".toolrack.").tempfile_in(folder_of(&path))?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    publish(draft, content, &path)
}

/// Like [`replace`], for a file that only its owner may read. It makes the file's folder.
pub fn replace_private(path: &Path, content: &[u8]) -> io::Result<()> {
    make_folder(folder_of(path))?;
    let draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
    publish(draft, content, path)
}

fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    folder.unwrap_or(Path::new("."))
}

fn publish(mut draft: tempfile::NamedTempFile, content: &[u8], path: &Path) -> io::Result<()> {
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
