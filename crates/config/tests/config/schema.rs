use serde_json::Value;
use toolrack_config::Config;

const EVERY_TABLE: &str = r#"
import = ["mcp.json"]
ask_by_default = true

[servers.files]
command = "files"
args = ["--port", 8080]
env = { DEBUG = true, RATIO = 1.10 }
protocol = "auto"
timeout = "1m 30s"
max_tools = 50

[servers.search]
url = "https://mcp.example.com/mcp"
transport = "${TRANSPORT:-http}"
max_duration = "${MINUTES}m"
required = false
login = { client_id = "abc", redirect_port = 8765 }

[servers.search.oauth2]
client_id = "agent"
client_secret = "${vault:apps/search#secret}"
auth_method = "post"

[login]
key = "${LOGIN_KEY}"

[vault]
approle = { role_id = "role", secret_id = "${file:secret-id}" }
kv_version = 1
cache = 0

[permissions]
ask = ["plugin:mcp_client/files__write_*"]

[[permissions.rules]]
tool = "plugin:mcp_client/search__query"
effect = "deny"
unless = { required = ["index"] }

[models.main]
provider = "openai"
model = "some-model"
temperature = 1

[search]
model = "main"

[agents.lead]
a2ui = true
tasks = ["triage"]
tools = "search"
model = "main"
input_schema = "${file:input.json}"
output_schema = { type = "object" }
permissions = { deny = ["plugin:mcp_client/files__*"] }
plugins.mine = { anything = [1, { goes = true }] }

[agents.lead.plugins.mcp_client]
servers = ["search"]
external = [{ name = "wiki", url = "https://wiki.example.com/mcp" }]

[routers.front]
model = "main"
agents = ["lead"]
default = "lead"
min_confidence = 0.5

[tasks.triage]
output_schema = { enum = ["low", "high"] }

[serve]
tools = "${TOOLS:-all}"
pinned = ["files__read_*"]
max_result_bytes = 50000
agents = ["lead"]
api_keys = [{ key = "${KEY}", agent = "default", may_run = ["lead"] }]
jwt = { secret = "${SECRET}", issuer = "me", agent = "default", algorithms = ["HS256"], leeway = "0s" }
oauth2 = { resource = "https://rack.example.com/mcp" }

[store]
url = "sqlite://state.db"

[audit]
file = "audit.jsonl"

[limits]
hook_timeout = "500ms"
"#;

fn schema() -> Value {
    Config::json_schema().parse().unwrap()
}

fn violations(text: &str) -> Vec<String> {
    let validator = jsonschema::draft7::new(&schema()).unwrap();
    let config: Value = toml::from_str(text).unwrap();
    let errors = validator.iter_errors(&config);
    errors.map(|error| error.to_string()).collect()
}

/// `value`, and all that is nested in it.
fn nested(value: &Value) -> Vec<&Value> {
    let items = value.as_array().into_iter().flatten();
    let members = value.as_object().into_iter().flat_map(|map| map.values());
    let children = items.chain(members).flat_map(nested);
    children.chain([value]).collect()
}

#[test]
fn the_committed_schema_is_current() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/toolrack.schema.json"
    );
    let committed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(
        committed == schema(),
        "the schema has changed; run `toolrack schema > docs/toolrack.schema.json`"
    );
}

#[test]
fn every_key_has_a_description_of_one_line() {
    let schema = schema();
    let tables = nested(&schema).into_iter();
    let keys: Vec<_> = tables
        .filter_map(|table| table["properties"].as_object())
        .flatten()
        .collect();
    assert!(!keys.is_empty());
    for (key, property) in keys {
        let description = property["description"].as_str().unwrap_or_default();
        assert_eq!(description.lines().count(), 1, "`{key}`: {property}");
    }
}

#[test]
fn null_is_never_offered() {
    for value in nested(&schema()) {
        assert!(!value.is_null() && value != "null");
    }
}

#[test]
fn a_config_with_every_table_fits_the_schema() {
    let config: toml::Table = EVERY_TABLE.parse().unwrap();
    for key in schema()["properties"].as_object().unwrap().keys() {
        assert!(config.contains_key(key), "the config lacks `{key}`");
    }
    assert_eq!(violations(EVERY_TABLE), [""; 0]);
    assert_eq!(violations(""), [""; 0]);
}

#[test]
#[cfg(all(
    feature = "api-key",
    feature = "models",
    feature = "resource-server",
    feature = "store",
    feature = "vault"
))]
fn the_config_with_every_table_also_loads() {
    Config::parse(EVERY_TABLE, "rack.toml").unwrap();
}

#[test]
fn a_mistake_fails_both_the_schema_and_loading() {
    let mistakes = [
        "[server.a]",
        "servers.a = { command = 'c', arg = [] }",
        "servers.a = { command = 'c', args = 'one' }",
        "servers.a = { command = ['c'] }",
        "servers.a = { command = 'c', required = 'no' }",
        "servers.a = { command = 'c', max_tools = 0 }",
        "servers.a = { url = 'u', transport = 'websocket' }",
        "servers.a = { url = 'u', oauth2 = { client_secret = 's' } }",
        "import = 'mcp.json'",
        "vault.kv_version = 3",
        "permissions.deni = []",
        "permissions.rules = [{ tool = '*', effect = 'allow', when = {} }]",
        "models.m = { provider = 'opnai', model = 'm' }",
        "agents.a.plugins.agents = []",
        "agents.a.plugins.mcp_client.server = []",
        "agents.a.plugins.mcp_client.external = [{ name = 'n', url = 'u', command = 'c' }]",
        "serve.api_keys = [{ key = 'k', nmae = 'n' }]",
        "store.path = 'state.db'",
        "audit.arguments = true",
        "limits.hook_timeout = 30",
        "limits.hook_timeout = '30'",
    ];
    for text in mistakes {
        assert!(!violations(text).is_empty(), "fits the schema: {text}");
        assert!(Config::parse(text, "rack.toml").is_err(), "loads: {text}");
    }
}
