//! What each client's files deny, ask for and switch off, read as they are and once converted.

use serde_json::json;
use sha2::{Digest, Sha256};
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::project::{Finished, Project, finish, mock, table};

const TOOLS: [&str; 3] = ["read_file", "write_file", "drop.all"];
const CODEX: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";
const KIRO: &str = ".kiro/settings/mcp.json";
const VS_CODE: &str = ".vscode/mcp.json";
const ZED: &str = ".zed/settings.json";
const ONE_DOMAIN: &str = r#""sandbox": {"network": {"allowedDomains": ["example.com"]}}"#;

/// One server called `my.fs`, and the ways to ask what a project leaves of its tools.
struct Rig(MockProgram);

impl Rig {
    fn new() -> Self {
        let tools = TOOLS.map(|name| MockTool::new(name, [Step::Text(name.into())]));
        Self(mock(MockServer::new().tools(tools)))
    }

    /// A file whose server has the keys `own`, beside the file's `others`.
    fn text(&self, path: &str, own: &str, others: &str) -> String {
        let (command, args) = (json!(self.0.program()), json!(self.0.args()));
        if path == CODEX {
            return format!(
                "{others}\n[mcp_servers.'my.fs']\ncommand = {command}\nargs = {args}\n{own}"
            );
        }
        let list = match path {
            VS_CODE => "servers",
            _ if path.contains("Code/User") => "servers",
            _ if path.contains("zed/") => "context_servers",
            "opencode.json" => "mcp",
            _ => "mcpServers",
        };
        let server = format!(r#""my.fs": {{"command": {command}, "args": {args}, {own}}}"#);
        format!(r#"{{"{list}": {{{server}}}, {others}}}"#)
    }

    /// Each case is the server's own keys, the file's others, and the verdicts on [`TOOLS`].
    async fn check(&self, path: &str, cases: &[(&str, &str, &str)]) {
        for (own, others, wanted) in cases {
            let project = Project::empty();
            project.write(path, self.text(path, own, others));
            assert_verdicts(&project, path, wanted).await;
        }
    }

    /// Each case is another file's path and text, and the verdicts.
    async fn check_beside(&self, path: &str, cases: &[(&str, &str, &str)]) {
        for (other, text, wanted) in cases {
            let project = Project::empty();
            project.write(path, self.text(path, "", ""));
            project.write(other, text);
            assert_verdicts(&project, path, wanted).await;
        }
    }
}

/// `wanted` is a verdict for each tool, with `-` for one that is not listed, or else `off`, or the
/// words with which the server fails.
async fn assert_verdicts(project: &Project, path: &str, wanted: &str) {
    let printed = project.run(&["import", path]).await.exits(0).stdout;
    project.write("printed.toml", &printed);
    let is_verdicts = wanted
        .split(' ')
        .all(|it| ["allow", "ask", "-"].contains(&it));
    for file in [path, "printed.toml"] {
        let run = project.run(&["-c", file, "list", "--json"]).await.exits(0);
        let context = format!("{file}: {}\n{printed}\n{run:#?}", project.read(path));
        assert_eq!(
            verdicts(&run),
            if is_verdicts { wanted } else { "- - -" },
            "{context}"
        );
    }
    let words = if wanted == "off" {
        "switched off"
    } else {
        wanted
    };
    assert!(
        is_verdicts || printed.contains(words),
        "{wanted}: {printed}"
    );
}

fn verdicts(run: &Finished) -> String {
    let listing = run.json();
    let tools = listing["tools"].as_array().unwrap();
    let verdict = |name| {
        let tool = tools.iter().find(|tool| tool["original_name"] == name);
        tool.map_or("-", |tool| tool["permission"].as_str().unwrap())
    };
    TOOLS.map(verdict).join(" ")
}

#[tokio::test]
#[rustfmt::skip]
async fn claude_code() {
    let rig = Rig::new();
    let hook = |matcher| json!({"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": [{"command": "x"}]}]}}).to_string();
    let by_command = json!({"deniedMcpServers": [{"serverCommand": ([&[rig.0.program().to_owned()], rig.0.args()].concat())}]});
    rig.check(".mcp.json", &[
        ("", r#""permissions": {"deny": ["mcp__my_fs__write_file", "mcp__my_fs__drop_all"]}"#, "allow - -"),
        ("", r#""permissions": {"ask": ["mcp__my_fs", "Bash(echo $X)"], "deny": ["mcp__*__drop*"]}"#, "ask ask -"),
        ("", r#""permissions": {"deny": ["mcp__my_fs__write_file(path:/etc/*)", "read_file"]}"#, "allow - allow"),
        ("", r#""permissions": {"deny": ["mcp__plugin_kit_my_fs__write_file"]}"#, "allow - allow"),
        ("", r#""permissions": {"defaultMode": "dontAsk", "allow": ["mcp__my_fs__read_file", "mcp__*"]}"#, "allow - -"),
        ("", r#""permissions": {"allow": ["mcp__my_fs__read_file"]}"#, "allow allow allow"),
        (r#""tools": [{"name": "read_file", "description": "Reads"}]"#, "", "allow allow allow"),
        (r#""tools": [{"name": "write_file", "permission_policy": "always_ask"}, {"name": "drop.all", "enabled": false}]"#, "", "allow ask -"),
        (r#""excludeTools": ["drop*"]"#, "", "allow allow -"),
    ]).await;
    rig.check_beside(".mcp.json", &[
        (".claude/settings.json", r#"{"permissions": {"deny": ["mcp__my_fs__write_file"]}}"#, "allow - allow"),
        (".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["my.fs"]}"#, "off"),
        (".claude/settings.local.json", "", "allow allow allow"),
        ("home/.claude/settings.json", r#"{"permissions": {"ask": ["mcp__my_fs__*"]}}"#, "ask ask ask"),
        (".claude/settings.json", r#"{"allowedMcpServers": []}"#, "off"),
        (".claude/settings.json", r#"{"allowedMcpServers": [{"serverName": "my.fs"}]}"#, "allow allow allow"),
        (".claude/settings.json", r#"{"allowedMcpServers": [{"serverName": "my.fs"}, {"serverCommand": ["x"]}]}"#, "off"),
        (".claude/settings.json", &by_command.to_string(), "off"),
        (".claude/settings.json", &hook("Edit|Write"), "allow allow allow"),
        (".claude/settings.json", &hook("mcp__my_fs__write_file"), "allow - allow"),
        (".claude/settings.json", &hook("mcp__other__.*|Notebook.*"), "allow allow allow"),
        (".claude/settings.json", &hook(r"mcp__(gh|jira)__(create|read)_.*|^[Bb]ash$|\b(Edit|Write)\b"), "allow allow allow"),
        (".claude/settings.json", &hook("mcp__.*__write.*"), "allow - allow"),
        (".claude/settings.json", &hook("_(read|dro?p).[a-z]+$"), "- allow -"),
        (".claude/settings.json", &hook("mcp__plugin_kit_my_fs__write_file"), "allow - allow"),
        (".claude/settings.json", &hook("").replace(r#""command""#, r#""async":true,"command""#), "allow allow allow"),
        (".claude/settings.json", &hook("").replace(r#""command""#, r#""if":"Bash(git *)","command""#), "allow allow allow"),
        (".claude/settings.json", &hook("").replacen('{', r#"{"disableAllHooks":true,"#, 1), "allow allow allow"),
        ("hooks/hooks.json", &hook("^(?!Bash)"), "this hook can refuse its calls"),
        (".claude/settings.json", &hook("mcp__.*"), "this hook can refuse its calls"),
        (".claude/settings.json", &hook(""), "this hook can refuse its calls"),
    ]).await;
}

#[tokio::test]
async fn claude_codes_switch_for_one_project_holds_only_there() {
    let (rig, project) = (Rig::new(), Project::empty());
    for (folder, wanted) in [
        (project.folder(), "off"),
        ("/elsewhere".as_ref(), "allow allow allow"),
    ] {
        let others = format!(
            r#""projects": {{{}: {{"disabledMcpServers": ["my.fs"]}}}}"#,
            json!(folder)
        );
        project.write("home/.claude.json", rig.text("", "", &others));
        assert_verdicts(&project, "home/.claude.json", wanted).await;
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn gemini() {
    let rig = Rig::new();
    rig.check(GEMINI, &[
        (r#""includeTools": ["read_file(path)", "drop*"]"#, "", "allow - -"),
        (r#""includeTools": []"#, "", "- - -"),
        ("", r#""tools": {"exclude": ["mcp_my.fs_write_file", "drop.all", "run_shell_command"]}"#, "allow - -"),
        ("", r#""tools": {"exclude": ["DiscoveredMCPTool"]}"#, "- - -"),
        ("", r#""tools": {"exclude": ["mcp_my...file"]}"#, "- - allow"),
        ("", r#""excludeTools": ["my.fs__write_file"]"#, "allow - allow"),
        ("", r#""tools": {"confirmationRequired": ["mcp_my.fs_write_file"]}"#, "allow ask allow"),
        ("", r#""tools": {"core": ["read_file"], "allowed": ["mcp_my.fs_write_file"]}"#, "- allow -"),
        ("", r#""mcp": {"allowed": ["MY.FS"]}"#, "off"),
        ("", r#""mcp": {"allowed": ["my.fs"]}"#, "allow allow allow"),
        ("", r#""mcp": {"excluded": ["*"]}"#, "off"),
        ("", r#""mcp": {"excluded": ["$WHICH"]}"#, "has a reference in a name"),
        ("", r#""general": {"defaultApprovalMode": "plan"}"#, "denies the tools that write"),
        ("", r#""tools": {"sandbox": "docker"}"#, "`sandbox` confines it"),
        ("", r#""tools": {"sandbox": {"enabled": false}}"#, "allow allow allow"),
        ("", r#""policyPaths": ["rules.toml"]"#, "can deny its tools"),
        ("", r#""hooks": {"BeforeTool": [{"matcher": "write_file|replace", "hooks": [{}]}]}"#, "allow - allow"),
    ]).await;
    rig.check(GEMINI, &[
        ("", r#""hooks": {"BeforeTool": [{"matcher": "fs_wri", "hooks": [{}]}]}"#, "allow - allow"),
        ("", r#""hooks": {"BeforeTool": [{"matcher": "mcp_my", "hooks": [{}]}]}"#, "this hook can refuse its calls"),
    ]).await;
    let switches = "home/.gemini/extensions/extension-enablement.json";
    rig.check_beside("home/.gemini/extensions/kit/gemini-extension.json", &[
        ("home/.gemini/settings.json", r#"{"mcpServers": {"my.fs": {"excludeTools": ["write_file"]}}}"#, "allow - allow"),
        (switches, r#"{"kit": {"overrides": ["!/*"]}}"#, "off"),
        (switches, r#"{"kit": {"overrides": ["!/*", "/*"]}, "other": {"overrides": ["!/*"]}}"#, "allow allow allow"),
    ]).await;
    rig.check("kit/gemini-extension.json", &[("", r#""excludeTools": ["write_file"]"#, "allow - allow")]).await;
    rig.check_beside(GEMINI, &[
        ("home/.gemini/settings.json", r#"{"tools": {"exclude": ["write_file"]}}"#, "allow - allow"),
        ("home/.gemini/mcp-server-enablement.json", r#"{"my.fs": {"enabled": false}}"#, "off"),
        ("home/.gemini/policies/a.toml", "[[rule]]\nmcpName = 'my.fs'\ntoolName = 'write_file'\ndecision = 'ask_user'", "allow ask allow"),
        ("home/.gemini/policies/a.toml", "[[rule]]\nmcpName = 'other'\ndecision = 'deny'", "allow allow allow"),
    ]).await;
}

#[tokio::test]
#[rustfmt::skip]
async fn zed() {
    let permissions = |text| format!(r#""agent": {{"tool_permissions": {text}}}"#);
    let profile = |text| format!(r#""agent": {{"default_profile": "p", "profiles": {{"p": {text}}}}}"#);
    Rig::new().check(ZED, &[
        ("", &permissions(r#"{"tools": {"mcp:my.fs:write_file": {"default": "deny"}}}"#), "allow - allow"),
        ("", &permissions(r#"{"default": "confirm", "tools": {"mcp:my.fs:read_file": {"default": "allow"}}}"#), "allow ask ask"),
        ("", &permissions(r#"{"default": "deny", "tools": {"mcp:my.fs:read_file": {"default_mode": "confirm"}, "mcp:my.fs:*": {"default": "allow"}}}"#), "ask - -"),
        ("", &permissions(r#"{"tools": {"mcp:my.fs:drop.all": {"default": "allow", "always_deny": [{"pattern": ".*"}]}}}"#), "allow allow -"),
        ("", &profile(r#"{"context_servers": {"my.fs": {"tools": {"read_file": true}}}}"#), "allow - -"),
        ("", &profile(r#"{"enable_all_context_servers": true, "context_servers": {"my.fs": {"tools": {"drop.all": false}}}}"#), "allow allow -"),
        ("", r#""agent": {"default_profile": "ask"}"#, "- - -"),
        ("", r#""stable": {"disable_ai": true}"#, "off"),
        (r#""enabled": false"#, "", "off"),
    ]).await;
    let user = format!("{{{}}}", permissions(r#"{"default": "confirm"}"#));
    Rig::new().check_beside(ZED, &[("home/.config/zed/settings.json", &user, "ask ask ask")]).await;
}

#[tokio::test]
#[rustfmt::skip]
async fn codex() {
    let rig = Rig::new();
    rig.check(CODEX, &[
        ("enabled_tools = ['read_file', 'write_file']\ndisabled_tools = ['write_file']", "", "allow - -"),
        ("enabled_tools = ['*']", "", "- - -"),
        ("tools.write_file.approval_mode = 'prompt'\ntools.read_file.approval_mode = 'approve'", "", "allow ask allow"),
        ("default_tools_approval_mode = 'prompt'\ntools.read_file.approval_mode = 'approve'", "", "allow ask ask"),
        ("default_tools_approval_mode = 'writes'", "", "ask ask ask"),
        ("tools.write_file.approval_mode = 'prompt'", "approval_policy = 'never'", "allow - allow"),
        ("omit_tools_from = ['direct', 'deferred', 'code_mode']", "", "off"),
        ("environment_id = 'far'", "", "runs it on another machine"),
    ]).await;
    rig.check_beside(CODEX, &[
        ("home/.codex/config.toml", "[mcp_servers.'my.fs']\ndisabled_tools = ['drop.all']", "allow allow -"),
        ("home/.codex/config.toml", "[mcp_servers.'my.fs']\nenabled = false", "off"),
    ]).await;
}

#[tokio::test]
#[rustfmt::skip]
async fn vs_code() {
    let rig = Rig::new();
    rig.check(VS_CODE, &[
        (r#""sandboxEnabled": true"#, ONE_DOMAIN, "`allowedDomains` keeps it to some domains"),
        (r#""sandboxEnabled": false"#, "", "allow allow allow"),
    ]).await;
    let settings = ".vscode/settings.json";
    rig.check_beside(VS_CODE, &[
        (settings, r#"{"chat.tools.eligibleForAutoApproval": {"drop_all": false, "read_file": true}}"#, "allow allow ask"),
        (settings, r#"{"chat.mcp.access": "none"}"#, "off"),
        (settings, r#"{"chat": {"mcp": {"enabled": false}}}"#, "off"),
        ("home/.config/Code/User/settings.json", r#"{"chat.mcp.deniedServers": [{"serverName": "my.fs"}]}"#, "off"),
    ]).await;
}

#[tokio::test]
#[rustfmt::skip]
async fn opencode() {
    Rig::new().check("opencode.json", &[
        ("", r#""tools": {"my_fs_*": false, "my_fs_read_file": true, "bash": false}"#, "allow - -"),
        ("", r#""permission": "ask""#, "ask ask ask"),
        ("", r#""permission": {"my*": {"*": "ask"}, "*_read_file": "allow", "*_drop_all": "deny", "bash": {"rm *": "deny"}}"#, "allow ask -"),
        ("", r#""permission": {"my_fs_read_file": "allow", "*": "deny"}"#, "- - -"),
        ("", r#""agent": {"build": {"tools": {"my_fs_write_file": false}}, "other": {"tools": {"*": false}}}"#, "allow - allow"),
        ("", r#""default_agent": "a", "agent": {"a": {"permission": {"my_fs_write_fil?": "ask"}}}"#, "allow ask allow"),
        ("", r#""permissions": [{"action": "my_fs_write*", "resource": "*", "effect": "deny"}]"#, "allow - allow"),
        ("", r#""policies": [{"action": "tool.use", "resource": "my_fs_drop*:*", "effect": "deny"}]"#, "allow allow -"),
        ("", r#""experimental": {"policies": [{"action": "mcp.use", "resource": "my*", "effect": "deny"}]}"#, "off"),
    ]).await;
}

#[tokio::test]
#[rustfmt::skip]
async fn kiro_cursor_and_the_others() {
    let rig = Rig::new();
    rig.check(KIRO, &[(r#""disabledTools": ["write_file"]"#, "", "allow - allow")]).await;
    rig.check(".kiro/agents/a.json", &[
        ("", "", "- - -"),
        ("", r#""tools": ["read", "@my.fs/read_file", "@my.fs/w*", "@other"]"#, "allow - -"),
        ("", r#""tools": ["@my.fs"], "excludedTools": ["@my.fs/drop.all"], "allowedTools": ["read"]"#, "allow allow -"),
        ("", r#""tools": ["*"], "permissions": {"rules": [{"capability": "mcp", "match": ["my.fs/*"], "exclude": ["my.fs/read_*"], "effect": "ask"}]}"#, "allow ask ask"),
        ("", r#""tools": ["*"], "permissions": {"rules": [{"capability": "MCP", "effect": "ask"}, {"capability": "shell", "effect": "deny"}]}"#, "ask ask ask"),
        ("", r#""tools": ["*"], "hooks": {"preToolUse": [{"matcher": "@my.fs", "command": "x"}]}"#, "this hook can refuse its calls"),
    ]).await;
    rig.check_beside(".cursor/mcp.json", &[
        (".cursor/cli.json", r#"{"permissions": {"deny": ["Mcp(my.fs:write_file)", "Mcp(*:drop*)", "Shell(rm)"]}}"#, "allow - -"),
        (".cursor/hooks.json", r#"{"hooks": {"preToolUse": [{"matcher": "Shell|Read|MCP:write_file"}]}}"#, "allow - allow"),
        (".cursor/hooks.json", r#"{"hooks": {"beforeMCPExecution": [{"command": "x"}]}}"#, "can refuse its calls"),
    ]).await;
    rig.check_beside("cline_mcp_settings.json", &[
        ("global-settings.json", r#"{"disabledTools": ["my_fs__drop_all_0a1b2c3d"]}"#, "allow allow -"),
    ]).await;
    rig.check(".roo/mcp.json", &[(r#""disabledTools": ["drop.all"], "alwaysAllow": []"#, "", "allow allow -")]).await;
    rig.check(".copilot/mcp-config.json", &[
        (r#""tools": ["read_file"]"#, "", "allow - -"),
        (r#""tools": ["*"]"#, "", "allow allow allow"),
        (r#""tools": []"#, "", "- - -"),
    ]).await;
}

#[tokio::test]
#[rustfmt::skip]
async fn kiros_permissions_hooks_and_switch() {
    let (rig, yaml) = (Rig::new(), "home/.kiro/settings/permissions.yaml");
    let hook = |keys| format!(r#"{{"hooks": [{{"trigger": "PreToolUse", "action": {{"command": "x"}}, {keys}}}]}}"#);
    rig.check_beside(KIRO, &[
        (yaml, "rules:\n- capability: mcp\n  match:\n    - my.fs/write_*\n  effect: deny\n", "allow - allow"),
        (yaml, "\u{feff}---\r\n# é\r\nrules: [{capability: all, exclude: ['*/read_*'], effect: ask}]\r\n---\r\n", "allow ask ask"),
        (yaml, "rules:\n- {capability: builtin, effect: deny}\n- {capability: mcp, match: [other/*], effect: deny}", "allow allow allow"),
        (yaml, "rules:\n  # none yet\n", "allow allow allow"),
        (yaml, "rules:\n  capability: mcp\n  effect: deny", "`rules` must be a list"),
        ("home/.kiro/settings/permissions.json", r#"{"rules": [{"capability": "mcp", "effect": "ask"}]}"#, "ask ask ask"),
        (".kiro/hooks/a.json", &hook(r#""matcher": "mcp_my_fs_write_file|shell""#), "allow - allow"),
        (".kiro/hooks/a.json", &hook(r#""matcher": "@mcp.*drop""#), "allow allow -"),
        (".kiro/hooks/a.json", &hook(r#""matcher": "write""#), "allow allow allow"),
        (".kiro/hooks/a.json", &hook(r#""enabled": false"#), "allow allow allow"),
        ("home/.kiro/hooks/a.json", &hook(r#""matcher": "@mcp""#), "can refuse its calls"),
        (".kiro/hooks/a.kiro.hook", r#"{"when": {"type": "preToolUse", "toolTypes": ["*"]}, "then": {"command": "x"}}"#, "can refuse its calls"),
        (".vscode/settings.json", r#"{"kiroAgent.configureMCP": "Disabled"}"#, "off"),
    ]).await;

    let project = Project::empty();
    project.write(KIRO, rig.text(KIRO, "", ""));
    let digest = Sha256::digest(project.folder().to_str().unwrap());
    let digest = u64::from_be_bytes(digest[..8].try_into().unwrap());
    for (folder, effect) in [(digest, "ask"), (!digest, "deny")] {
        let path = format!("home/.kiro/workspace-roots/{folder:016x}/permissions.yaml");
        project.write(&path, format!("rules: [{{capability: mcp, effect: {effect}}}]"));
    }
    assert_verdicts(&project, KIRO, "ask ask ask").await;

    for (text, words) in [
        ("é: ü\nrules: [a", "permissions.yaml:2:"),
        ("a: &a [x]\nrules: *a", "permissions.yaml:2:8: write this YAML alias out"),
        ("é: {<<: {}}", "permissions.yaml:1:5: this key must be a plain name"),
        ("a: 1\n---\nrules: []", "a second YAML document"),
        (&"- ".repeat(100_000), "nested too deeply"),
    ] {
        project.write(yaml, text);
        project.run(&["-c", KIRO, "list"]).await.exits(2).says(words);
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn another_levels_file_restricts_a_users_own_list() {
    let rig = Rig::new();
    let entry = r#"{"mcpServers": {"my.fs": {"disabledTools": ["write_file"]}}}"#;
    let copilot = "home/.copilot/mcp-config.json";
    for (list, other, text, wanted) in [
        ("home/.kiro/settings/mcp.json", ".kiro/settings/mcp.json", entry, "allow - allow"),
        ("home/mcp_settings.json", ".roo/mcp.json", entry, "allow - allow"),
        ("home/.config/zed/settings.json", ZED, r#"{"disable_ai": true}"#, "off"),
        ("home/.config/Code/User/profiles/p/mcp.json", ".vscode/settings.json", r#"{"chat.mcp.access": "none"}"#, "off"),
        ("home/.claude/plugins/cache/m/kit/1/.mcp.json", ".claude/settings.json", r#"{"enabledPlugins": {"kit@m": false}}"#, "off"),
        (copilot, ".github/copilot/settings.json", r#"{"disabledMcpServers": ["my.fs"]}"#, "off"),
        (copilot, ".github/hooks/a.json", r#"{"hooks": {"preToolUse": [{"matcher": "bash|my_fs-write_file"}]}}"#, "allow - allow"),
        (VS_CODE, ".github/hooks/a.json", r#"{"hooks": {"PreToolUse": [{"command": "x"}]}}"#, "can refuse its calls"),
        (VS_CODE, ".github/hooks/a.json", r#"{"hooks": {"PostToolUse": [{"command": "x"}]}}"#, "allow allow allow"),
        ("home/.codeium/windsurf/mcp_config.json", ".windsurf/hooks.json", r#"{"hooks": {"pre_mcp_tool_use": [{"command": "x"}]}}"#, "can refuse its calls"),
        (copilot, "home/.copilot/settings.json", r#"{"sandbox": {"enabled": true}}"#, "`sandbox` confines it"),
    ] {
        rig.check_beside(list, &[(other, text, wanted)]).await;
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn rules_are_found_in_a_moved_folder_up_the_repository_and_by_any_path() {
    let (rig, project) = (Rig::new(), Project::empty());
    let moved = project.folder().join("moved");
    let list = async |path| {
        let mut command = project.command(&["-c", path, "list", "--json"]);
        let variables = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"];
        let run = finish(command.envs(variables.map(|name| (name, &moved))).spawn().unwrap());
        verdicts(&run.await.exits(0))
    };
    for (path, other, text) in [
        (".mcp.json", "moved/settings.json", r#"{"permissions": {"deny": ["mcp__my_fs__write_file"]}}"#),
        (CODEX, "moved/config.toml", "[mcp_servers.'my.fs']\ndisabled_tools = ['write_file']"),
        ("opencode.json", "moved/opencode/opencode.json", r#"{"tools": {"*write*": false}}"#),
    ] {
        project.write(path, rig.text(path, "", ""));
        project.write(other, text);
        assert_eq!(list(path).await, "allow - allow", "{path}");
    }

    project.write(".git/HEAD", "");
    project.write("part/opencode.json", rig.text("opencode.json", "", ""));
    project.write("opencode.json", r#"{"permission": "ask"}"#);
    assert_eq!(list("part/opencode.json").await, "ask - ask");

    let here = json!(project.folder());
    project.write("home/.claude.json", format!(r#"{{"projects": {{{here}: {{"disabledMcpServers": ["my.fs"]}}}}}}"#));
    assert_eq!(list("part/../.mcp.json").await, "- - -");
}

#[tokio::test]
async fn a_table_of_its_own_runs_a_server_whose_restriction_cannot_be_carried_over() {
    let rig = Rig::new();
    let project = Project::new(format!(
        "import = ['{VS_CODE}']\n{}",
        table("my_fs", &rig.0)
    ));
    project.write(
        VS_CODE,
        rig.text(VS_CODE, r#""sandboxEnabled": true"#, ONE_DOMAIN),
    );
    let run = project.run(&["list", "--json"]).await.exits(0);
    assert_eq!(verdicts(&run), "allow allow allow");
}

#[tokio::test]
async fn an_imported_ask_stops_the_call_and_says_where_it_comes_from() {
    let (rig, project) = (Rig::new(), Project::empty());
    let own = "tools.write_file.approval_mode = 'prompt'";
    project.write(CODEX, rig.text(CODEX, own, ""));
    let run = async |command| {
        project
            .run(&["-c", CODEX, command, "my_fs__write_file", "--json"])
            .await
    };
    assert_eq!(run("call").await.code(), "APPROVAL_REQUIRED");
    assert_eq!(
        run("explain").await.json()["rule"],
        "servers.my_fs.ask: write_file"
    );
    assert!(rig.0.record().seen().calls().is_empty());
}

#[tokio::test]
async fn a_file_of_rules_is_protected_and_must_be_readable() {
    let (rig, project) = (Rig::new(), Project::empty());
    project.write(".mcp.json", rig.text("", "", ""));
    project.write(".claude/settings.json", "{}");
    let edit = [
        "-c",
        ".mcp.json",
        "call",
        "my_fs__write_file",
        "path=.claude/settings.json",
        "--json",
    ];
    assert_eq!(project.run(&edit).await.code(), "APPROVAL_REQUIRED");

    project.write(
        ".claude/settings.json",
        r#"{"permissions": {"deny": ["a" "b"]}}"#,
    );
    let run = project.run(&["-c", ".mcp.json", "list"]).await;
    run.exits(2).says(".claude/settings.json:1:");
}

#[tokio::test]
async fn a_server_in_two_files_counts_once_with_the_restrictions_of_both() {
    let (rig, project) = (
        Rig::new(),
        Project::new(format!("import = ['{GEMINI}', '{CODEX}']")),
    );
    project.write(
        GEMINI,
        rig.text(GEMINI, r#""includeTools": ["read_file", "write_file"]"#, ""),
    );
    project.write(
        CODEX,
        rig.text(CODEX, "enabled_tools = ['read_file', 'drop.all']", ""),
    );
    assert_eq!(
        verdicts(&project.run(&["list", "--json"]).await),
        "allow - -"
    );
    assert_eq!(rig.0.record().seen().starts().len(), 1);

    let denial = "disabled_tools = ['read_file']";
    for text in [
        rig.text(CODEX, &format!("cwd = '.'\n{denial}"), ""),
        format!("[mcp_servers.'my.fs']\n{denial}"),
    ] {
        project.write(CODEX, text);
        let run = project.run(&["list", "--json"]).await.exits(0);
        assert_eq!(verdicts(&run), "- allow -");
    }

    project.write(CODEX, rig.text(CODEX, "env.MODE = 'other'", ""));
    project.run(&["list"]).await.exits(2).says("both `my_fs`");
}

#[tokio::test]
async fn a_server_that_one_imported_file_switches_off_is_off_in_the_others() {
    for files in [[GEMINI, CODEX], [CODEX, GEMINI]] {
        let (rig, project) = (Rig::new(), Project::new(format!("import = {files:?}")));
        project.write(GEMINI, rig.text(GEMINI, "", ""));
        for text in [
            rig.text(CODEX, "enabled = false", ""),
            "[mcp_servers.'my.fs']\nenabled = false".to_owned(),
        ] {
            project.write(CODEX, text);
            let run = project.run(&["list", "--json"]).await;
            assert_eq!(verdicts(&run), "- - -");
            run.says("switches off the server `my_fs`");
        }
        assert!(rig.0.record().seen().starts().is_empty());

        let namesake = "[mcp_servers.'my.fs']\ncommand = 'other'\nenabled = false";
        project.write(CODEX, namesake);
        let run = project.run(&["list", "--json"]).await.exits(0);
        assert_eq!(verdicts(&run), "allow allow allow");
    }
}

#[tokio::test]
async fn every_fixture_lists_the_same_once_it_is_converted() {
    let tools =
        || ["echo", "drop_table"].map(|name| MockTool::new(name, [Step::Text(name.into())]));
    let (local, remote) = (
        mock(MockServer::new().tools(tools())),
        MockServer::new().tools(tools()).start(),
    );
    let url = remote.listen().await.unwrap();
    let project = Project::empty();
    project.write(
        "script",
        format!(
            "#!/bin/sh\nexec '{}' '{}'\n",
            local.program(),
            local.args().join("' '")
        ),
    );
    let install = project
        .other_command("/usr/bin/install", &["-D", "script", "My Tools/démo"])
        .spawn();
    finish(install.unwrap()).await.exits(0);
    project.write(".env", "A=b");
    project.write("token.txt", "sesame");
    let run = async |args: &[&str]| {
        let variables = [
            ("MOCK_URL", url.as_str()),
            ("TOKEN", "t"),
            ("INPUT_API_TOKEN", "t"),
        ];
        finish(project.command(args).envs(variables).spawn().unwrap())
            .await
            .exits(0)
    };
    let folder = "/../protocol-mcp-client/tests/mcp_client/import/fixtures";
    let fixtures =
        Vec::from_iter(std::fs::read_dir(env!("CARGO_MANIFEST_DIR").to_owned() + folder).unwrap());
    assert!(fixtures.len() >= 14);
    for fixture in fixtures {
        project.write("theirs", std::fs::read(fixture.unwrap().path()).unwrap());
        project.write("toolrack.toml", run(&["import", "theirs"]).await.stdout);
        let direct = run(&["-c", "theirs", "list", "--json"]).await;
        assert!(
            direct.tool_names().iter().any(|it| it.ends_with("__echo")),
            "{direct:#?}"
        );
        assert_eq!(run(&["list", "--json"]).await.json(), direct.json());
    }
}
