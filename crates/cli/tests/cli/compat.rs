//! The command lines that each release took. Lines are added, and none is ever changed.

use crate::project::Project;

const RELEASE_0_1: &[&str] = &[
    "list a --format openai --portable --agent a --json -v --verbose",
    "list --format openai-responses --url u",
    "list --format anthropic -c f",
    "list --format bedrock --config f",
    "list --format gemini",
    "call t a=1 b:=2 --args - --yes --save f",
    "call t -y",
    "check",
    "serve --http 8080",
    "explain t a=1 --args {}",
    "lock --check",
    "approvals list",
    "approvals approve id",
    "approvals deny id",
    "run a text --thread t --skill s",
    "resume id",
    "skills list",
    "skills show s",
    "import f",
    "turn r --request f --timeout 5m",
    "connector check r --timeout 5s",
    "completions bash",
    "completions zsh",
    "completions fish",
    "completions elvish",
    "completions powershell",
    "schema",
];

/// The parser reaches a last `--help` only if it has taken every word before it.
#[tokio::test]
async fn every_command_and_option_is_still_taken() {
    let project = Project::empty();
    let ask = async |line: &str| {
        let words: Vec<_> = line.split(' ').chain(["--help"]).collect();
        project.run(&words).await.status
    };
    for line in RELEASE_0_1 {
        assert_eq!(ask(line).await, 0, "{line}");
    }
    for line in [
        "lock --chekc",
        "approvals allow",
        "list --format other --json",
    ] {
        assert_eq!(ask(line).await, 2, "{line}");
    }
}
