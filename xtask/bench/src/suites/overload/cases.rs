//! The inputs, each with what its sender must be told.

use std::iter::repeat_with;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::gateway::{Caller, answer, expect};
use crate::peers::gateway::PREFIX;
use crate::workload::Rows;

/// The connections that an input leaves open.
type Held = Vec<TcpStream>;

pub(super) struct Case {
    pub(super) input: &'static str,
    pub(super) tools: usize,
    /// More tables for `toolrack.toml`.
    pub(super) config: fn() -> String,
    /// Whether the audit file is a pipe that nobody reads, so that any call may fail.
    pub(super) stalls_audit: bool,
    pub(super) send: fn(&Caller) -> Result<Held>,
}

const fn case(input: &'static str, send: fn(&Caller) -> Result<Held>) -> Case {
    Case {
        input,
        tools: 5,
        config: String::new,
        stalls_audit: false,
        send,
    }
}

const LARGE: usize = 15_000_000;
const MANY_TOOLS: usize = 10_000;
/// How the upstream's `large` answers when `n` is 1.
const PASSED: &str = r#""text":"x""#;

pub(super) const CASES: &[Case] = &[
    Case {
        tools: MANY_TOOLS,
        ..case("128 unknown names, among 10,000 tools", |culprit| {
            let calls = many(128, || culprit.call(&"unknown_".repeat(14), "{}"))?;
            all_say(calls, "TOOL_NOT_FOUND")
        })
    },
    case("Twice 15 MB of `[[0],[0],…]` as arguments", |culprit| {
        let arguments = with(&list("[0]", LARGE / 4));
        all_say(many(2, || culprit.call("large", &arguments))?, "max_values")
    }),
    case("The same as `_meta`, and in a handshake", |culprit| {
        let meta = with(&list("[0]", LARGE / 4));
        let params = format!(r#"{{"name":"{PREFIX}large","_meta":{meta}}}"#);
        let send = |method| culprit.request(method, &params);
        all_say(
            vec![send("tools/call")?, send("initialize")?],
            "max_metadata_values",
        )
    }),
    case("15 MB of keys in one object", |culprit| {
        let keys = with(&format!(r#"0{}"#, r#","":0"#.repeat(LARGE / 5)));
        all_say(vec![culprit.call("large", &keys)?], "max_values")
    }),
    case(
        "Twice the costliest arguments within `max_values`",
        |culprit| {
            let arguments = with(&list(r#"{"a":{"b":{"c":{}}}}"#, 249_999));
            all_say(many(2, || culprit.call("large", &arguments))?, PASSED)
        },
    ),
    case("A string of 15 MB, then 50,000 rows", |culprit| {
        let string = with(&format!(r#""{}""#, "x".repeat(LARGE)));
        expect(culprit.call("large", &string)?, PASSED)?;
        let rows = with(&serde_json::to_string(&Rows::with(50_000))?);
        all_say(vec![culprit.call("large", &rows)?], PASSED)
    }),
    Case {
        config: || flooding("out", "yes") + &flooding("err", "yes >&2"),
        ..case("Servers that run `yes`, for 3 s", |_| linger(Vec::new(), 3))
    },
    Case {
        stalls_audit: true,
        ..case("An audit pipe that nobody reads", |culprit| {
            let arguments = with(&format!(r#""{}""#, "x".repeat(100_000)));
            expect(culprit.call("large", &arguments)?, r#""isError":true"#)?;
            all_say(
                many(128, || culprit.call("large", &arguments))?,
                r#""isError":true"#,
            )
        })
    },
    case("1,024 calls that never end, for 1 s", |culprit| {
        linger(many(1024, || culprit.call("hang", &with("0")))?, 1)
    }),
    Case {
        config: || format!("[permissions]\nask = ['{PREFIX}wipe']"),
        ..case(
            "5,000 idle connections with no key, then the store",
            |culprit| {
                let idle = many(5000, || culprit.open(""))?;
                expect(culprit.call("wipe", r#"{"n":1}"#)?, "APPROVAL_REQUIRED")?;
                Ok(idle)
            },
        )
    },
    case("5,000 heads of 60 KB that never end", |culprit| {
        let head = format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(60_000));
        many(5000, || culprit.open(&head))
    }),
    case("60 results of 15 MB that nobody reads", |culprit| {
        let calls = many(60, || culprit.call("large", &format!(r#"{{"n":{LARGE}}}"#)))?;
        for call in &calls {
            call.peek(&mut [0])?;
        }
        Ok(calls)
    }),
    case("100 calls of 15 MB that never end", |culprit| {
        let arguments = with(&format!(r#""{}""#, "x".repeat(LARGE)));
        many(100, || culprit.call("hang", &arguments))
    }),
    case("A result of 17 MB, beside a call in flight", |culprit| {
        let waiting = culprit.call("hang", &with("0"))?;
        expect(
            culprit.call("large", r#"{"n":17000000}"#)?,
            "OUTCOME_UNKNOWN",
        )?;
        waiting.set_read_timeout(Some(Duration::from_millis(100)))?;
        ensure!(answer(waiting).is_err(), "the call in flight ended too");
        Ok(Vec::new())
    }),
    Case {
        tools: MANY_TOOLS,
        config: || {
            let names = (5..MANY_TOOLS).map(|index| format!("tool_{index}"));
            let names = names.chain(["small".to_owned()]);
            let allowed = names.map(|name| format!("{PREFIX}{name}"));
            format!("[permissions]\nallow = {:?}", Vec::from_iter(allowed))
        },
        ..case("An `allow` entry for each of 10,000 tools", |culprit| {
            all_say(vec![culprit.request("tools/list", "{}")?], "tool_9999")
        })
    },
];

/// Arguments that hold `value`.
fn with(value: &str) -> String {
    format!(r#"{{"n":1,"x":{value}}}"#)
}

fn list(item: &str, count: usize) -> String {
    format!("[{}{item}]", format!("{item},").repeat(count - 1))
}

fn flooding(name: &str, script: &str) -> String {
    format!(
        "[servers.{name}]\ncommand = 'sh'\nargs = ['-c', '{script}']\nrequired = false\n\
         startup_timeout = '1s'\n"
    )
}

fn many(count: usize, open: impl FnMut() -> Result<TcpStream>) -> Result<Held> {
    repeat_with(open).take(count).collect()
}

fn all_say(requests: Held, part: &str) -> Result<Held> {
    for request in requests {
        expect(request, part)?;
    }
    Ok(Vec::new())
}

fn linger(held: Held, seconds: u64) -> Result<Held> {
    sleep(Duration::from_secs(seconds));
    Ok(held)
}
