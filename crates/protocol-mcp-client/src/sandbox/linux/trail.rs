//! Where a path leads, and by way of what.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// The kernel gives up after as many.
const MAX_LINKS: usize = 40;

/// No path in it has a link, but for the last part of a step.
#[derive(Default)]
pub(super) struct Trail {
    /// Every name on the way. Whoever can replace one can change where the path leads.
    pub(super) steps: Vec<PathBuf>,
    /// Those of the steps that are links.
    pub(super) links: Vec<PathBuf>,
    /// It need not exist.
    pub(super) end: PathBuf,
}

pub(super) fn follow(path: &Path) -> Trail {
    let mut trail = Trail::default();
    trail.walk(&std::path::absolute(path).unwrap_or_default());
    trail
}

impl Trail {
    fn walk(&mut self, path: &Path) {
        for part in path.components() {
            match part {
                Component::Normal(name) => self.step_to(self.end.join(name)),
                Component::ParentDir => drop(self.end.pop()),
                Component::RootDir => self.end = "/".into(),
                _ => {}
            }
        }
    }

    fn step_to(&mut self, next: PathBuf) {
        self.steps.push(next.clone());
        match next.read_link() {
            Ok(target) if self.links.len() < MAX_LINKS => {
                self.links.push(next);
                self.walk(&target);
            }
            _ => self.end = next,
        }
    }

    /// A link on the way that lies in one of `folders` and leads out of it.
    pub(super) fn link_out_of<'a>(
        &self,
        folders: impl Iterator<Item = &'a PathBuf>,
    ) -> Option<&Path> {
        let mut left = folders.filter(|folder| !self.end.starts_with(folder));
        left.find_map(|folder| self.links.iter().find(|link| link.starts_with(folder)))
            .map(PathBuf::as_path)
    }
}

pub(super) fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_trail_ends_where_the_kernel_does_and_knows_each_link() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        symlink("a/b", root.join("near")).unwrap();
        symlink(root.join("near/.."), root.join("far")).unwrap();
        symlink("circle", root.join("circle")).unwrap();

        let trail = follow(&root.join("far/./b/../missing"));
        assert_eq!(trail.end, root.join("a/missing"));
        assert_eq!(trail.links, [root.join("far"), root.join("near")]);
        assert_eq!(trail.link_out_of([&root].into_iter()), None);
        assert_eq!(follow(&root.join("circle")).end, root.join("circle"));
    }
}
