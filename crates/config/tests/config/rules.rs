use serde_json::{Value, json};
use toolrack_config::{Config, Scope};
use toolrack_core::{ErrorKind, FnTool, Result, Verdict};

const RULE: &str = "[[permissions.rules]]\ntool = 'tool:run'\neffect = 'deny'\n";

/// The verdict for a call to `run` with this text.
async fn verdict(config: &str, text: &str) -> Result<Verdict> {
    let config = Config::parse(config, "rack.toml")?.variables(|_| Some("acme".to_owned()));
    let run = FnTool::new("run", "Runs.", |(), _call| async { Ok(()) });
    let plan = config.plan(&Scope::all()).await?;
    let rack = plan.with(|builder| builder.tool(run)).start().await?;
    let arguments: Value = json!({"text": text});
    Ok(rack
        .tools("default")
        .await?
        .explain("run", arguments)?
        .verdict())
}

#[tokio::test]
async fn a_dollar_in_a_schema_means_what_it_seems_to() {
    for (schema, denied, allowed) in [
        ("pattern = '^rm$'", "rm", "rmdir"),
        (r"pattern = '\$\{'", "${x}", "$x"),
        (r"pattern = '\$\$'", "$$", "$"),
        ("pattern = '[$${]'", "{", "}"),
        ("const = '${TENANT}'", "acme", "${TENANT}"),
        ("const = '$${TENANT}'", "${TENANT}", "acme"),
        ("'$ref' = '#/$defs/x'\nwhen.'$defs'.x.const = 'x'", "x", "y"),
    ] {
        let config = format!("{RULE}when.properties.text.{schema}");
        assert_eq!(verdict(&config, denied).await.unwrap(), Verdict::Deny);
        assert_eq!(verdict(&config, allowed).await.unwrap(), Verdict::Allow);
    }
}

#[tokio::test]
async fn a_mistake_in_a_rule_gives_its_line() {
    use ErrorKind::{InvalidConfig, InvalidPermission};
    let good = format!("{RULE}when.required = ['x']\n");
    let of_agent = RULE.replace("[[", "[[agents.a.");
    #[rustfmt::skip]
    let cases = [
        (RULE.to_owned(), InvalidPermission, "5:1: permissions.rules[1]: a rule needs `when`"),
        (format!("{RULE}when.type = 'text'"), InvalidPermission, "5:1: permissions.rules[1].when"),
        (format!("{RULE}unless.pattern = '('"), InvalidPermission, "5:1: permissions.rules[1].unless"),
        (format!("{of_agent}when.path = 'x'"), InvalidPermission, "5:1: agents.a.permissions.rules[0].when"),
        (good.replace("tool:run", "run"), InvalidPermission, "5:1: permissions.rules[1]"),
        (good.replace("deny", "allow"), InvalidConfig, r#"7:10: permissions.rules.effect: expected "ask" or"#),
        (good.replace("when", "wen"), InvalidConfig, "8:1: permissions.rules: unknown key `wen`"),
        (format!(r"{RULE}when.pattern = '\${{HOME}}'"), InvalidConfig, "8:16: a rule's `pattern` takes no"),
        (format!("{of_agent}when.enum = ['${{file:k}}']"), InvalidConfig, "8:14: an error in a rule quotes it"),
    ];
    for (bad, kind, start) in cases {
        let error = verdict(&(good.clone() + &bad), "").await.unwrap_err();
        let is_placed = error.to_string().starts_with(&format!("rack.toml:{start}"));
        assert!(error.kind() == kind && is_placed, "{bad}\n{error:?}");
    }
}
