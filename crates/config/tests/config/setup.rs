use std::path::Path;

use serde_json::{Value, json};
use toolrack_config::Config;
use toolrack_core::Runtime;
use toolrack_testkit::mcp::{MockProgram, MockServer};

pub(crate) fn mock() -> MockProgram {
    MockServer::new().program(&crate::LAUNCHER).unwrap()
}

/// A `[servers.NAME]` table that starts `program`, ready for more keys.
pub(crate) fn table(name: &str, program: &MockProgram) -> String {
    let (command, args) = (json!(program.program()), json!(program.args()));
    format!("[servers.{name}]\ncommand = {command}\nargs = {args}\n")
}

/// A config in `folder` that sees only these variables, and none of the user's log-ins.
pub(crate) fn config(folder: &Path, text: &str, variables: &'static [(&str, &str)]) -> Config {
    let config = Config::parse(text, folder.join("toolrack.toml")).unwrap();
    #[cfg(feature = "login")]
    let config = config.token_store(toolrack_auth_oauth2::TokenFolder::new(
        folder.join("logins"),
    ));
    config.variables(|name| {
        let found = variables.iter().find(|(own, _)| *own == name);
        found.map(|(_, value)| (*value).to_owned())
    })
}

pub(crate) async fn tool_names(rack: &Runtime, agent: &str) -> Vec<String> {
    let list = rack.tools(agent).await.unwrap().list();
    list.iter().map(|tool| tool.name().to_owned()).collect()
}

/// The `env` and `cwd` that the server `a` was started with.
pub(crate) async fn surroundings(config: &Config) -> Value {
    let rack = config.start().await.unwrap();
    let tools = rack.tools("default").await.unwrap();
    let output = tools.call("a__env", json!({})).await.unwrap();
    rack.stop().await.unwrap();
    output.parse().unwrap()
}

/// Fails a test that would otherwise hang.
pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(std::time::Duration::from_secs(50), work).await;
    outcome.expect("the wait did not end")
}
