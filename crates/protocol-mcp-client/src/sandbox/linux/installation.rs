//! What a server must read in order to run: the system's files, and its own.
//!
//! A guess that is too small ends in an error that names a path, and one that is too large is a
//! leak. So these take the parts of a folder that hold code, and not the folder. The server may have
//! written a link, a `#!` line or a `pyvenv.cfg`, so those lead to a runtime at most.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::Launch;
use super::launchers::Launcher;
use super::trail::follow;

/// Not all of `/usr`, since containers keep projects in `/usr/src`.
const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
const SYSTEM_PARTS: &str = "bin include lib lib32 lib64 libexec sbin share";
const SYSTEM_FOLDERS: &str = "/gnu/store /home/linuxbrew/.linuxbrew /nix/store /sys/devices/system/cpu \
    /sys/fs/cgroup /sys/kernel/mm/transparent_hugepage";

/// `/etc` has keys and passwords too.
const SETTINGS: &str = "alternatives ca-certificates crypto-policies debian_version fonts gai.conf \
    gitattributes gitconfig group host.conf hosts ld.so.cache ld.so.conf ld.so.conf.d ld.so.preload \
    locale.alias localtime lsb-release mime.types nsswitch.conf os-release passwd pki/ca-trust \
    pki/tls/certs pki/tls/openssl.cnf pki/tls/openssl.d protocols resolv.conf services ssl/cert.pem \
    ssl/certs ssl/openssl.cnf timezone";
/// These have a version in their names.
const RUNTIME_SETTINGS: [&str; 2] = ["java", "python"];
const CERTIFICATE_VARIABLES: [&str; 3] = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE"];

/// What lies beside a `bin`. `share` is left out, since in `~/.local` it has the user's data.
const PREFIX_PARTS: &str =
    "bin lib lib64 libexec pyvenv.cfg ssl/cacert.pem ssl/cert.pem ssl/openssl.cnf";
/// What a version manager's shims look for, from the working folder upwards.
const VERSION_FILES: [&str; 4] = [
    ".node-version",
    ".nvmrc",
    ".python-version",
    ".tool-versions",
];
const SCRIPT_ENDINGS: [&str; 6] = ["cjs", "js", "mjs", "mts", "py", "ts"];
const MANIFESTS: [&str; 2] = ["package.json", "pyproject.toml"];

/// How many scripts may stand between a command and the program that runs it.
const MAX_INTERPRETERS: u8 = 4;

struct Search<'a> {
    launch: &'a Launch<'a>,
    writable: &'a [PathBuf],
    found: Vec<PathBuf>,
}

/// Some of them may not exist.
pub(super) fn paths(
    launch: &Launch<'_>,
    launcher: Option<&Launcher>,
    writable: &[PathBuf],
) -> Vec<PathBuf> {
    let found = Vec::new();
    let mut search = Search {
        launch,
        writable,
        found,
    };
    search.system();
    search.program(&launch.program, MAX_INTERPRETERS);
    let words = launch.command.get_args().map(|word| launch.cwd.join(word));
    let is_script = |path: &PathBuf| {
        SCRIPT_ENDINGS
            .iter()
            .any(|it| path.extension() == Some(it.as_ref()))
            && path.is_file()
    };
    words
        .filter(is_script)
        .take(2)
        .for_each(|it| search.script(&it));
    if let Some(launcher) = launcher {
        let runtimes = launcher.runtimes().iter();
        for runtime in runtimes.filter_map(|name| launch.find_program(name)) {
            search.program(&runtime, MAX_INTERPRETERS);
        }
        search.found.extend(launcher.installed(launch));
    }
    search.found
}

impl Search<'_> {
    fn add_parts(&mut self, folder: impl AsRef<Path>, parts: &str) {
        self.found
            .extend(parts.split(' ').map(|it| folder.as_ref().join(it)));
    }

    fn system(&mut self) {
        SYSTEM_PREFIXES
            .iter()
            .for_each(|it| self.add_parts(it, SYSTEM_PARTS));
        self.add_parts("/", SYSTEM_FOLDERS);
        self.add_parts("/etc", SETTINGS);
        let settings = Path::new("/etc").read_dir().into_iter().flatten().flatten();
        let of_runtimes = settings.filter(|entry| {
            let name = entry.file_name();
            RUNTIME_SETTINGS
                .iter()
                .any(|it| name.to_string_lossy().starts_with(it))
        });
        self.found.extend(of_runtimes.map(|entry| entry.path()));
        let certificates = CERTIFICATE_VARIABLES
            .iter()
            .filter_map(|it| self.launch.variable(it));
        self.found
            .extend(certificates.map(|it| self.launch.cwd.join(it)));
    }

    fn program(&mut self, path: &Path, interpreters: u8) {
        let trail = follow(path);
        if which::which(&trail.end).is_err() {
            return;
        }
        // A virtual environment's `python` is a link, and both of its ends count.
        let names = trail.links.iter().filter(|link| link.is_file());
        for folder in names.chain([&trail.end]).filter_map(|it| it.parent()) {
            self.programs_folder(folder);
        }
        if path
            .file_name()
            .is_some_and(|it| it.to_string_lossy().starts_with("python"))
        {
            self.found.push(self.launch.home.join(".local/lib"));
        }
        let interpreter = self.interpreter_of(&trail.end);
        if let Some(interpreter) = interpreter.as_ref().filter(|_| interpreters > 0) {
            self.program(interpreter, interpreters - 1);
        }
        if interpreter.is_some() && interpreters == MAX_INTERPRETERS {
            self.script(path);
        }
        self.found.push(trail.end);
    }

    fn programs_folder(&mut self, folder: &Path) {
        let Some(prefix) = folder.parent() else {
            return;
        };
        if folder.ends_with("bin") {
            self.add_parts(prefix, PREFIX_PARTS);
            let settings = lines_of(&prefix.join("pyvenv.cfg"));
            let mut homes = settings.iter().filter_map(|it| it.strip_prefix("home = "));
            let home = homes.find(|it| Path::new(it).join("python3").is_file());
            if let Some(base) = home.and_then(|it| it.strip_suffix("/bin")) {
                self.add_parts(base, "bin lib lib64");
            }
        } else if folder.ends_with("shims") && !self.holds_users_files(prefix) {
            self.found.push(prefix.to_owned());
            let folders = self.launch.cwd.ancestors().chain([&*self.launch.home]);
            self.found
                .extend(folders.flat_map(|it| VERSION_FILES.map(|name| it.join(name))));
        }
    }

    fn interpreter_of(&self, script: &Path) -> Option<PathBuf> {
        let lines = lines_of(script);
        let mut words = lines.first()?.strip_prefix("#!")?.split_whitespace();
        match words.next()? {
            env if env.ends_with("/env") => {
                let name = words.find(|it| !it.starts_with('-') && !it.contains('='))?;
                self.launch.find_program(name)
            }
            interpreter => Some(self.launch.cwd.join(interpreter)),
        }
    }

    /// A script, its package, and the packages that it can import.
    fn script(&mut self, path: &Path) {
        let trail = follow(path);
        if trail.link_out_of(self.writable.iter()).is_some() {
            return;
        }
        let script = trail.end;
        self.found.push(script.clone());
        for folder in script.ancestors().skip(1) {
            self.add_parts(folder, "node_modules");
        }
        let has_manifest = |folder: &&Path| MANIFESTS.iter().any(|it| folder.join(it).is_file());
        let package = script.ancestors().skip(1).find(has_manifest);
        let Some(package) = package.filter(|it| !self.launch.home.starts_with(it)) else {
            return;
        };
        self.found.extend(MANIFESTS.map(|it| package.join(it)));
        // A server that is part of the user's project gets only its own branch of that.
        let branches = script.ancestors().take_while(|it| it.starts_with(package));
        let branch = branches.filter(|it| !self.holds_users_files(it)).last();
        self.found.extend(branch.map(Path::to_owned));
    }

    fn holds_users_files(&self, folder: &Path) -> bool {
        self.launch.home.starts_with(folder) || self.launch.cwd.starts_with(folder)
    }
}

/// The first lines of a file, as far as they are text.
fn lines_of(path: &Path) -> Vec<String> {
    // Opening a named pipe would wait.
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    let start = file.map(|file| BufReader::new(file.take(4096)));
    start
        .into_iter()
        .flat_map(BufRead::lines)
        .map_while(Result::ok)
        .collect()
}
