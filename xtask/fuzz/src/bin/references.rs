//! A string with `${…}`, then a line with the default of the editor's input `id`.
#![no_main]

#[allow(dead_code)]
#[path = "../../../../crates/protocol-mcp-client/src/import/template.rs"]
mod imported;
#[allow(dead_code)]
#[path = "../../../../crates/config/src/text/template.rs"]
mod own;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use imported::Reference;
use own::{Part, Text};
use toolrack_protocol_mcp_client::clean_name;

/// The target `import` has the real one.
mod hiding {
    pub(crate) fn holds_secret(_name: &str, _text: &str, _is_whole: bool) -> bool {
        false
    }
}

/// What those files expect around them. No file is read.
mod file {
    #[derive(Debug)]
    pub(crate) struct Problem;

    impl Problem {
        pub(crate) fn at(_: usize, _: impl Into<String>) -> Self {
            Self
        }
    }

    #[derive(serde::Deserialize)]
    pub(crate) struct Located<T> {
        pub(crate) offset: usize,
        pub(crate) value: T,
    }

    pub(crate) fn read_named(path: &std::path::Path) -> Result<String, String> {
        Ok(format!("<file {:?}>", Vec::from_iter(path.components())))
    }
}

mod location {
    pub(crate) struct Location {
        pub(crate) folder: std::path::PathBuf,
        pub(crate) root: std::path::PathBuf,
        pub(crate) project: std::path::PathBuf,
    }
}

const NOTATIONS: [&[Reference]; 4] = [
    &[],
    &[Reference::Unmarked],
    &[
        Reference::Braced,
        Reference::Bare,
        Reference::Root("extensionPath"),
    ],
    &[
        Reference::Braced,
        Reference::Capitals,
        Reference::Env,
        Reference::Editor,
        Reference::File,
        Reference::Project("workspaceFolder"),
    ],
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some([text, default]) = toolrack_fuzz::fields(data) {
        check_own(text);
        for references in NOTATIONS {
            check_imported(text, default, references);
        }
    }
});

fn check_own(text: &str) {
    let escaped = Text::parse(0, &text.replace("${", "$${")).unwrap();
    assert_eq!(escaped.as_literal(), Some(text));

    let Ok(parsed) = Text::parse(0, text) else {
        return assert!(text.replace("$${", "").contains("${"));
    };
    assert_eq!(written(&parsed.parts), text);
}

fn written(parts: &[Part]) -> String {
    let pieces = parts.iter().map(|part| match part {
        Part::Literal(text) => text.replace("${", "$${"),
        Part::Variable { name, fallback } => {
            assert!(imported::is_name(name), "{name}");
            let fallback = fallback.as_ref().map(|it| format!(":-{}", written(it)));
            format!("${{{name}{}}}", fallback.unwrap_or_default())
        }
        Part::Path(path) => format!("${{path:{path}}}"),
        Part::File(path) => format!("${{file:{path}}}"),
        Part::Vault(name) => format!("${{vault:{name}}}"),
    });
    pieces.collect()
}

/// What `toolrack import` writes has the value that the other client's string has.
fn check_imported(text: &str, default: &str, references: &[Reference]) {
    let project = Path::new("/project");
    let notation = imported::Notation {
        references,
        location: &location::Location {
            folder: project.join(".vscode"),
            root: project.to_owned(),
            project: project.to_owned(),
        },
        input_defaults: &HashMap::from([("id".to_owned(), default.to_owned())]),
    };
    let Ok(template) = notation.parse(0, text) else {
        return assert!(text.contains('{'));
    };
    let Some(written) = template.normalised(Some(project)) else {
        return assert!(text.matches('$').count() > 1 || text.contains('{'));
    };
    let parsed = Text::parse(0, &written).unwrap_or_else(|why| panic!("{written}: {why}"));
    // A value that looks like a reference must not be expanded again.
    let set = |name: &str| Some(format!("/<{name} ${{X}}>"));
    let only_home = |name: &str| set(name).filter(|_| name == "HOME");
    for lookup in [&set as &dyn Fn(&str) -> Option<String>, &only_home] {
        let expected = imported::Expander::new(lookup).text(&template).ok();
        assert_eq!(expand(&parsed.parts, lookup), expected, "{written}");
    }
}

fn expand(parts: &[Part], lookup: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let resolved = |path| PathBuf::from_iter(Path::new("/project").join(path).components());
    let values = parts.iter().map(|part| match part {
        Part::Literal(text) => Some(text.clone()),
        Part::Variable { name, fallback } => {
            lookup(name).or_else(|| expand(fallback.as_ref()?, lookup))
        }
        Part::Path(path) => Some(resolved(path).display().to_string()),
        Part::File(path) => file::read_named(&resolved(path)).ok(),
        Part::Vault(_) => panic!("an imported string reaches into Vault"),
    });
    values.collect()
}
