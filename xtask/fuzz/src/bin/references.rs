//! A string with `${…}`, then a line with the default of the editor's input `id`.
#![no_main]

#[allow(dead_code)]
#[path = "../../../../crates/protocol-mcp-client/src/import/template.rs"]
mod imported;
#[allow(dead_code)]
#[path = "../../../../crates/config/src/text/template.rs"]
mod own;

use std::collections::HashMap;
use std::path::Path;

use own::{Part, Text};
use toolrack_protocol_mcp_client::clean_name;
use toolrack_protocol_mcp_client::import::Dialect;

/// What those files expect around them. No file is read.
mod file {
    pub(crate) const MAX_BYTES: usize = 16 << 20;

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
        Ok(format!("<file {}>", path.display()))
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some([text, default]) = toolrack_fuzz::fields(data) {
        check_own(text);
        for dialect in [Dialect::VsCode, Dialect::Gemini] {
            check_imported(text, default, dialect);
        }
    }
});

fn check_own(text: &str) {
    let escaped = Text::parse(0, &text.replace("${", "$${")).unwrap();
    assert_eq!(escaped.as_literal(), Some(text));

    let Ok(parsed) = Text::parse(0, text) else {
        return assert!(text.replace("$${", "").contains("${"));
    };
    let written = parsed.parts.iter().map(|part| match part {
        Part::Literal(text) => text.replace("${", "$${"),
        Part::Variable { name, fallback } => {
            assert!(imported::is_name(name), "{name}");
            let fallback = fallback.as_ref().map(|text| format!(":-{text}"));
            format!("${{{name}{}}}", fallback.unwrap_or_default())
        }
        Part::File(path) => format!("${{file:{path}}}"),
        Part::Vault(name) => format!("${{vault:{name}}}"),
    });
    assert_eq!(String::from_iter(written), text);
}

/// What `toolrack import` writes has the value that the other client's string has.
fn check_imported(text: &str, default: &str, dialect: Dialect) {
    let notation = imported::Notation {
        dialect,
        project: Path::new("/project"),
        folder: Path::new("/project/.vscode"),
        input_defaults: &HashMap::from([("id".to_owned(), default.to_owned())]),
    };
    let Ok(template) = notation.parse(0, text) else {
        return assert!(text.contains('{'));
    };
    if !template.can_be_normalised() {
        return assert!(text.contains("$$") || text.contains("input:id"));
    }
    let written = template.normalised();
    let parsed = Text::parse(0, &written).unwrap_or_else(|why| panic!("{written}: {why}"));
    // A value that looks like a reference must not be expanded again.
    let set = |name: &str| Some(format!("/<{name} ${{X}}>"));
    let only_home = |name: &str| set(name).filter(|_| name == "HOME");
    for lookup in [&set as &dyn Fn(&str) -> Option<String>, &only_home] {
        let expected = imported::Expander::new(lookup).text(&template).ok();
        assert_eq!(expand(&parsed, lookup), expected, "{written}");
    }
}

fn expand(text: &Text, lookup: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let values = text.parts.iter().map(|part| match part {
        Part::Literal(text) => Some(text.clone()),
        Part::Variable { name, fallback } => lookup(name).or(fallback.clone()),
        Part::File(path) => match path.strip_prefix("~/") {
            Some(rest) => file::read_named(&Path::new(&lookup("HOME")?).join(rest)).ok(),
            None => file::read_named(path.as_ref()).ok(),
        },
        Part::Vault(_) => panic!("an imported string reaches into Vault"),
    });
    values.collect()
}
