//! A document's name as a model gives it, then a server's list of skills.
#![no_main]

#[allow(dead_code)]
#[path = "../../../../crates/protocol-mcp-client/src/skills/index.rs"]
mod index;
#[path = "../../../../crates/protocol-mcp-client/src/skills/path.rs"]
mod path;

use index::{Entry, Index};
use path::Relative;
use percent_encoding::percent_decode_str;
use toolrack_core::Json;
use url::Url;

const FOLDER: &str = "https://skills.invalid/all/one/";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some([name, list]) = toolrack_fuzz::fields(data) else {
        return;
    };
    let relative = Relative::parse(name).ok();
    if let Some(relative) = &relative {
        check_path(relative);
    } else {
        let is_plain = !name.is_empty() && name.chars().all(char::is_alphanumeric);
        assert!(!is_plain || name.len() > 1024, "{name} is refused");
    }
    if let Ok(list) = list.parse() {
        check_index(&list, relative.as_ref());
    }
});

/// It stays in the folder as a URL and as a file's path, however often a server decodes it.
fn check_path(relative: &Relative) {
    let entry = Entry {
        uri: format!("{FOLDER}SKILL.md"),
        manifest: None,
    };
    let (mut uri, _) = entry.locate(Some(relative)).unwrap();
    let url = Url::parse(&uri).unwrap();
    assert_eq!((url.query(), url.fragment()), (None, None), "{uri}");
    loop {
        let name = uri.strip_prefix(FOLDER).unwrap();
        let joined = Url::parse(FOLDER).unwrap().join(name).unwrap();
        for url in [joined, Url::parse(&uri).unwrap()] {
            assert!(url.as_str().starts_with(FOLDER), "{uri:?} is {url}");
        }
        assert!(
            !name.starts_with(['/', '\\']) && !name.contains('\0'),
            "{uri:?}"
        );
        assert!(
            name.split(['/', '\\']).all(|segment| segment != ".."),
            "{uri:?}"
        );
        match percent_decode_str(&uri).decode_utf8_lossy().into_owned() {
            same if same == uri => return assert!(!relative.decoded().is_empty()),
            deeper => uri = deeper,
        }
    }
}

fn check_index(list: &Json, relative: Option<&Relative>) {
    for describe in [Index::described_by_index, Index::described_by_manifest] {
        let mut index = Index::default();
        index.add_all("list", Some(list.clone()), describe);
        let (skills, skipped) = (index.listing.skills(), index.listing.skipped().count());
        // Each entry is listed or reported. Past the cap, one report stands for the rest.
        let entries = list.items().map_or(1, Iterator::count);
        assert_eq!(skills.len() + skipped, entries.min(1001));
        assert_eq!(skills.len(), index.entries.len());
        for skill in skills {
            let name = skill.name();
            assert!(
                name.chars()
                    .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
            );
            assert!((1..=64).contains(&name.len()));
            let entry = &index.entries[name];
            assert!(entry.locate(None).is_some());
            check_location(entry, relative);
        }
    }
}

fn check_location(entry: &Entry, relative: Option<&Relative>) {
    let Some((uri, file)) = entry.locate(relative) else {
        return;
    };
    assert_eq!(file.is_some(), entry.manifest.is_some());
    assert!(file.is_none_or(|file| file.sha256.len() == 64));
    let folder = &entry.uri[..entry.uri.rfind('/').map_or(0, |slash| slash + 1)];
    assert!(
        path::decode(&uri).starts_with(&path::decode(folder)),
        "{uri:?}"
    );
}
