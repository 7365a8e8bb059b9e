use toolrack_config::Config;

#[test]
fn a_file_loads_only_where_its_features_are_built() {
    let jwt = "serve.jwt = { secret = 's', issuer = 'i' }";
    let cases = [
        ("vault", cfg!(feature = "vault"), "[vault]"),
        (
            "vault",
            cfg!(feature = "vault"),
            "servers.a.url = '${vault:a}'",
        ),
        (
            "oauth2",
            cfg!(feature = "oauth2"),
            "servers.a = { url = 'u', oauth2 = { client_id = 'c', client_secret = 's' } }",
        ),
        (
            "api-key",
            cfg!(feature = "api-key"),
            "serve.api_keys = [{ key = 'k' }]",
        ),
        (
            "login",
            cfg!(feature = "login"),
            "servers.a = { url = 'u', login = {} }",
        ),
        ("store", cfg!(feature = "store"), "[store]"),
        (
            "models",
            cfg!(feature = "models"),
            "models.m = { provider = 'openai', model = 'm' }",
        ),
        (
            "ag-ui",
            cfg!(feature = "ag-ui"),
            "serve.ag_ui = ['${AGENT}']",
        ),
        ("a2a", cfg!(feature = "a2a"), "serve.a2a = '${AGENT}'"),
        ("jwt", cfg!(feature = "jwt"), jwt),
        (
            if cfg!(feature = "jwt") {
                "resource-server"
            } else {
                "jwt"
            },
            cfg!(feature = "resource-server"),
            &format!("{jwt}\nserve.oauth2.resource = 'r'"),
        ),
    ];
    for (feature, is_built, text) in cases {
        let loaded = Config::parse(text, "rack.toml");
        assert_eq!(loaded.is_ok(), is_built, "{text}: {loaded:?}");
        if let Err(error) = loaded {
            assert!(
                error
                    .to_string()
                    .contains(&format!("the feature `{feature}`")),
                "{error}"
            );
        }
    }
}
