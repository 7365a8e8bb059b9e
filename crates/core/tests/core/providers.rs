//! The credential providers that come with core.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use toolrack_core::ErrorKind::{CredentialNotFound, InvalidConfig, InvalidName, LimitExceeded};
use toolrack_core::*;
use toolrack_testkit::credentials::{self, Backend};

use crate::fixtures::*;

struct Memory(MemoryCredentials);

#[async_trait]
impl Backend for Memory {
    async fn put(&self, name: &str, value: &str) {
        self.0.set(name, value);
    }

    async fn remove(&self, name: &str) {
        self.0.remove(name);
    }
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn provider(&self) -> FileCredentials {
        FileCredentials::new(self.0.path())
    }
}

#[async_trait]
impl Backend for Folder {
    async fn put(&self, name: &str, value: &str) {
        self.write(name, value);
    }

    async fn remove(&self, name: &str) {
        fs::remove_file(self.0.path().join(name)).unwrap();
    }
}

async fn read(provider: &impl CredentialProvider, name: &str) -> String {
    provider.get(name).await.unwrap().expose().to_owned()
}

#[tokio::test]
async fn memory_files_and_a_chain_keep_the_contract() {
    let memory = MemoryCredentials::new();
    credentials::check(&memory, &Memory(memory.clone())).await;

    let folder = Folder::new();
    credentials::check(&folder.provider(), &folder).await;

    let folder = Folder::new();
    let chain = CredentialChain::new()
        .or(MemoryCredentials::new())
        .or(folder.provider());
    credentials::check(&chain, &folder).await;
}

/// A process cannot safely change its own environment, so this starts itself with one.
#[tokio::test]
async fn the_environment_keeps_the_contract_within_its_prefix() {
    if std::env::var_os("DEMO_PAIR").is_none() {
        let child = Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                "providers::the_environment_keeps_the_contract_within_its_prefix",
            ])
            .envs(credentials::samples().map(|(name, value)| (format!("DEMO_{name}"), value)))
            .envs([("DEMO_PAIR", "a=b"), ("DEMO_EMPTY", ""), ("OUTSIDE", "x")])
            .output();
        let printed = String::from_utf8(child.unwrap().stdout).unwrap();
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let provider = EnvCredentials::new().prefix("DEMO_");
    credentials::check_reading(&provider).await;
    assert_eq!(read(&EnvCredentials::new(), "OUTSIDE").await, "x");
    fails(
        provider.get("OUTSIDE").await,
        CredentialNotFound,
        &["DEMO_OUTSIDE", "not set"],
    );
    fails(
        provider.get("EMPTY").await,
        CredentialNotFound,
        &["is empty"],
    );
    fails(provider.get("PAIR=a").await, CredentialNotFound, &[]);
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let folder = Folder::new();
    for text in ["pä🔑", "pä🔑\n", "pä🔑\r\n", "\u{feff}pä🔑\r\n"] {
        let marked = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
        let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes().to_vec(), little, big] {
            folder.write("team/key", &bytes);
            assert_eq!(
                read(&folder.provider(), "team/key").await,
                "pä🔑",
                "{bytes:?}"
            );
        }
    }
    folder.write("key", " a \n\n");
    assert_eq!(read(&folder.provider(), "key").await, " a \n");
}

#[tokio::test]
async fn a_file_that_holds_no_usable_secret_is_not_called_missing() {
    let folder = Folder::new();
    let files = folder.provider().max_bytes(8);
    for (content, kind, words) in [
        (&b"123456789"[..], LimitExceeded, "8 bytes"),
        (b"\n", InvalidConfig, "is empty"),
        (b"p\xE4ss", InvalidConfig, "UTF-8"),
        (b"p\0w\0", InvalidConfig, "UTF-8"),
        (b"\xFF\xFEa\0b", InvalidConfig, "UTF-8"),
        (b"\xFF\xFE\0\0a\0\0\0", InvalidConfig, "UTF-8"),
    ] {
        folder.write("sub/key", content);
        fails(files.get("sub/key").await, kind, &["key", words]);
    }
    folder.write("sub/key", "12345678");
    assert_eq!(read(&files, "sub/key").await, "12345678");
    fails(
        files.get("sub").await,
        InvalidConfig,
        &["not a regular file"],
    );
    let unmounted = FileCredentials::new(folder.0.path().join("gone"));
    fails(
        unmounted.get("key").await,
        InvalidConfig,
        &["folder of secrets", "gone"],
    );
}

#[tokio::test]
async fn a_name_cannot_leave_the_folder_unless_any_path_is_allowed() {
    let folder = Folder::new();
    folder.write("outside", "x");
    folder.write("secrets/sub/key", "y");
    let files = FileCredentials::new(folder.0.path().join("secrets"));
    let absolute = folder.0.path().join("outside");
    for name in [
        "../outside",
        "sub/../../outside",
        absolute.to_str().unwrap(),
    ] {
        fails(files.get(name).await, InvalidName, &["inside"]);
        assert_eq!(read(&files.clone().allow_any_path(), name).await, "x");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn links_are_followed_through_a_kubernetes_rotation_and_not_out_of_the_folder() {
    use std::os::unix::fs::symlink;
    let (folder, other) = (Folder::new(), Folder::new());
    let at = |name: &str| folder.0.path().join(name);
    symlink("..data/key", at("key")).unwrap();
    // The folder itself may be reached through a link, as /var/run is.
    symlink(folder.0.path(), other.0.path().join("mounted")).unwrap();
    let files = FileCredentials::new(other.0.path().join("mounted"));
    for version in ["..2030_01", "..2030_02"] {
        folder.write(&format!("{version}/key"), version);
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        assert_eq!(read(&files, "key").await, version);
    }

    other.write("private", "x");
    symlink(other.0.path(), at("out")).unwrap();
    fails(
        files.get("out/private").await,
        InvalidName,
        &["outside its folder"],
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_pipe_is_refused_rather_than_waited_on() {
    let folder = Folder::new();
    let made = Command::new("mkfifo")
        .arg(folder.0.path().join("pipe"))
        .status();
    assert!(made.unwrap().success());
    fails(
        folder.provider().get("pipe").await,
        InvalidConfig,
        &["not a regular file"],
    );
}

/// Fails every read with its kind, and notes each `invalidate`.
struct Failing(ErrorKind, Journal);

#[async_trait]
impl CredentialProvider for Failing {
    async fn get(&self, _: &str) -> Result<Secret> {
        Err(Error::new(self.0, "the first said no"))
    }

    async fn invalidate(&self, name: &str) {
        self.1.note(name);
    }
}

#[tokio::test]
async fn a_chain_takes_the_first_answer_and_moves_on_only_from_a_missing_secret() {
    let after = |kind| {
        CredentialChain::new()
            .or(Failing(kind, Journal::default()))
            .or(MemoryCredentials::new().with("key", "second"))
            .or(MemoryCredentials::new().with("key", "third"))
    };
    assert_eq!(read(&after(CredentialNotFound), "key").await, "second");
    fails(
        after(CredentialNotFound).get("none").await,
        CredentialNotFound,
        &["the first said no", "in memory"],
    );
    for kind in [
        ErrorKind::ServerUnavailable,
        ErrorKind::AuthFailed,
        InvalidName,
    ] {
        fails(after(kind).get("key").await, kind, &["the first said no"]);
    }
    fails(
        CredentialChain::new().get("key").await,
        CredentialNotFound,
        &["empty"],
    );
}

#[tokio::test]
async fn a_chain_invalidates_in_every_provider() {
    let told = Journal::default();
    let link = || Failing(CredentialNotFound, told.clone());
    let chain = CredentialChain::new().or(link()).or(link());
    chain.invalidate("key").await;
    assert_eq!(told.take(), ["key", "key"]);
}
