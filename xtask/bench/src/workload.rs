//! What is asked, what is answered, and how an answer is checked.
//!
//! Call number `n` has `n` among its arguments, and its answer has the text `ok n`, so an answer
//! that is wrong, cached or meant for another call fails the run.

use std::io::Write;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const ROW_COUNT: usize = 600;

/// Each tool's input schema, which toolrack checks every call against.
pub(crate) const SCHEMA: &str = concat!(
    r#"{"type":"object","properties":{"n":{"type":"integer","minimum":0},"#,
    r#""query":{"type":"string","maxLength":200}},"required":["n"],"additionalProperties":false}"#,
);

/// The selector that denies some tools, so that permissions are on.
pub(crate) const DENY: &str = "*__wipe";

/// A rule on arguments that every call is put to, and passes.
pub(crate) const RULE: &str = r#"
[[permissions.rules]]
tool = "up0__*"
effect = "deny"
unless = { required = ["query"], properties = { query = { enum = ["status", "log"] } } }
"#;

/// The client takes questions, as an editor does, so a gateway must keep its session.
pub(crate) const INITIALIZE: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","#,
    r#""capabilities":{"elicitation":{}},"clientInfo":{"name":"bench","version":"0"}}}"#,
);
pub(crate) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Load {
    /// One line of text.
    Small,
    /// That, and 600 objects of structured content.
    Rows,
    /// The same, which the caller then parses into [`Rows`].
    Parsed,
    /// One line of text, and the same objects as text.
    Text,
}

impl Load {
    /// The name of its tool, which a prompt or a resource may have too.
    pub(crate) fn tool(self) -> &'static str {
        match self {
            Self::Small => "small",
            Self::Rows | Self::Parsed => "rows",
            Self::Text => "text",
        }
    }
}

/// What is asked for, by the name that the peer knows.
pub(crate) enum Subject {
    Tool(String),
    Prompt(String),
    /// Each call reads another URI under this name.
    Resource(&'static str),
}

impl Subject {
    pub(crate) fn tool(prefix: &str, load: Load) -> Self {
        Self::Tool(format!("{prefix}{}", load.tool()))
    }

    pub(crate) fn write_call(&self, out: &mut Vec<u8>, n: u64) {
        let _ = write!(out, r#"{{"jsonrpc":"2.0","id":{n},"method":"#);
        let _ = match self {
            Self::Tool(name) => write!(
                out,
                r#""tools/call","params":{{"name":"{name}","arguments":{{"n":{n},"query":"status"}}}}}}"#
            ),
            Self::Prompt(name) => write!(
                out,
                r#""prompts/get","params":{{"name":"{name}","arguments":{{"id":"{n}","query":"status"}}}}}}"#
            ),
            Self::Resource(name) => write!(
                out,
                r#""resources/read","params":{{"uri":"b://{name}/{n}"}}}}"#
            ),
        };
    }
}

#[derive(Serialize, Deserialize, PartialEq)]
pub(crate) struct Rows {
    rows: Vec<Row>,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct Row {
    serial: u64,
    name: String,
    email: String,
    active: bool,
    score: u32,
    tags: Vec<String>,
}

impl Rows {
    pub(crate) fn with(count: usize) -> Self {
        let row = |serial: u64| Row {
            serial,
            name: format!("item-{serial:05}"),
            email: format!("u{serial:04}@example.com"),
            active: !serial.is_multiple_of(3),
            score: (serial * 37 % 1000) as u32,
            tags: vec!["a".into(), "b".into()],
        };
        Self {
            rows: (0..count as u64).map(row).collect(),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let last = self.rows.last().map(|row| row.serial as usize);
        ensure!(
            self.rows.len() == ROW_COUNT && last == Some(ROW_COUNT - 1),
            "rows are missing"
        );
        Ok(())
    }
}

pub(crate) fn arguments(n: u64) -> Value {
    json!({"n": n, "query": "status"})
}

pub(crate) fn check_text(text: &str, n: u64) -> Result<()> {
    let number = text
        .strip_prefix("ok ")
        .and_then(|number| number.parse().ok());
    ensure!(number == Some(n), "call {n} got the answer {text:?}");
    Ok(())
}

/// Checks a whole response without parsing it, so that the checker does not become the
/// bottleneck, and gives the call's number.
pub(crate) fn check_response(message: &[u8], rows: usize) -> Result<u64> {
    static ID: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""id":"#));
    static OK: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""ok "#));
    static ROW: LazyLock<Finder> = LazyLock::new(|| Finder::new("serial"));
    let number_after = |mark: &Finder| {
        let rest = &message[mark.find(message)? + mark.needle().len()..];
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit());
        Some(digits.fold(0, |number, digit| number * 10 + u64::from(digit - b'0')))
    };
    let n = number_after(&OK).filter(|n| number_after(&ID) == Some(*n));
    let n = n.filter(|_| ROW.find_iter(message).count() == rows);
    n.with_context(|| {
        let start = &message[..message.len().min(300)];
        format!("a wrong answer: {}", String::from_utf8_lossy(start))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_answer_is_caught() {
        let answer = |id, n, rows| {
            let result = json!({"content": [{"text": format!("ok {n}")}], "structuredContent": Rows::with(rows)});
            json!({"id": id, "result": result}).to_string()
        };
        assert_eq!(check_response(answer(7, 7, 2).as_bytes(), 2).unwrap(), 7);
        assert!(check_response(answer(7, 8, 2).as_bytes(), 2).is_err());
        assert!(check_response(answer(7, 7, 1).as_bytes(), 2).is_err());
        assert!(check_response(br#"{"id":7,"error":{"code":1}}"#, 0).is_err());
    }
}
