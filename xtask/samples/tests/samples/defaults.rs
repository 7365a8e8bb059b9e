//! The defaults in `limits.md` are those of the code, for each type whose `Debug` shows them.

use std::fmt::Debug;
use std::time::Duration;

use toolrack_agent::RunLimits;
use toolrack_auth_jwt::Jwks;
use toolrack_core::{FileCredentials, Limits, ToolDefinition};
use toolrack_formats::ViewOptions;
use toolrack_http::Host;
use toolrack_protocol_mcp_server::McpServer;
use toolrack_provider_vault::Vault;
use toolrack_search::Paging;

use crate::page::{Page, code_in};

/// Settings that are no plain field of their section's type.
const HELD_ELSEWHERE: [(&str, &str); 4] = [
    ("An agent's run", "retries"),
    ("Callers' tokens", "leeway"),
    ("Vault", "max_retries"),
    ("Vault", "timeout"),
];

#[test]
fn the_limits_page_has_the_real_defaults() {
    let sections: [(&str, &dyn Debug); 10] = [
        ("The runtime", &Limits::new()),
        ("A tool", &ToolDefinition::new("any", "")),
        ("The HTTP host", &Host::embedded()),
        ("Our MCP server", &McpServer::agent("any")),
        ("Search and paging", &Paging::new(1)),
        ("An agent's run", &RunLimits::new()),
        ("What a model sees", &ViewOptions::new()),
        ("Vault", &Vault::builder()),
        ("Secrets in files", &FileCredentials::new("any")),
        ("Callers' tokens", &Jwks::new("https://example.com")),
    ];
    let rows = Page::named("docs/limits.md").rows();
    for (heading, defaults) in sections {
        let real = format!("{defaults:#?}");
        let settings: Vec<_> = (rows.iter().filter(|row| row.heading == heading))
            .filter_map(|row| Some((code_in(&row.cells[0]).next()?, &row.cells[1])))
            .filter(|(name, _)| !HELD_ELSEWHERE.contains(&(heading, name)))
            .collect();
        assert!(!settings.is_empty(), "{heading}: there is no such table");
        for (name, default) in settings {
            let field = name.trim_start_matches("with_");
            let line = format!(" {field}: {},", as_debug_shows(default));
            assert!(real.contains(&line), "{heading}: no{line} in {real}");
        }
    }
}

fn as_debug_shows(default: &str) -> String {
    let (number, unit) = default.split_once(' ').unwrap_or((default, ""));
    let number: u64 = number.replace(',', "").parse().unwrap();
    let seconds = |each: u64| format!("{:?}", Duration::from_secs(number * each));
    match unit {
        "" => number.to_string(),
        "KiB" => (number << 10).to_string(),
        "MiB" => (number << 20).to_string(),
        "s" => seconds(1),
        "min" => seconds(60),
        "h" => seconds(60 * 60),
        "days" => seconds(24 * 60 * 60),
        _ => panic!("{default}: unknown unit"),
    }
}
