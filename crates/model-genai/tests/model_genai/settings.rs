//! Settings as people write them.

use toolrack_model_genai::{GenaiModel, Provider};

use crate::exchange::{ALL, Bench, ask, hello};

#[test]
fn a_provider_parses_from_its_name() {
    for provider in ALL {
        let name = provider.to_string().to_uppercase();
        assert_eq!(name.parse::<Provider>().unwrap(), provider);
    }
    let error = "vllm".parse::<Provider>().unwrap_err();
    assert_eq!(error.code(), "INVALID_CONFIG");
    assert!(error.to_string().contains("openai, anthropic"), "{error}");
}

#[tokio::test]
async fn a_base_url_needs_no_trailing_slash() {
    for provider in ALL {
        let bench = Bench::new(provider, []).await;
        bench.ask(&hello()).await;
        let with_slash = bench.last();
        let url = bench.vendor.url().trim_end_matches('/');
        for model in [bench.model(), bench.keyless()] {
            ask(model.base_url(url), &hello()).await;
            assert_eq!(bench.last().target(), with_slash.target());
        }
        assert_eq!(bench.vendor.requests().len(), 3);
    }
}

#[tokio::test]
async fn a_compatible_servers_query_is_kept() {
    let bench = Bench::new(Provider::OpenAi, []).await;
    let url = format!("{}?api-version=1", bench.vendor.url());
    for model in [bench.model(), bench.keyless()] {
        ask(model.base_url(&url), &hello()).await;
        assert_eq!(bench.last().target(), "/v1/chat/completions?api-version=1");
    }
}

#[test]
fn a_bad_setting_is_named_and_not_quoted() {
    let model = || GenaiModel::builder(Provider::Gemini, "m").base_url("http://127.0.0.1");
    for (builder, named) in [
        (model().base_url("localhost:8080/canary"), "http://"),
        (model().base_url("http://me:canary@127.0.0.1"), "log-in"),
        (model().base_url("http://127.0.0.1?key=canary"), "query"),
        (model().api_key(" "), "empty"),
        (model().api_key("canary\nmore"), "line break"),
        (model().max_tokens(0), "max_tokens"),
        (model().temperature(f64::NAN), "temperature"),
        (model().aws_region("eu-west-1"), "only for `bedrock`"),
        (GenaiModel::builder(Provider::Ollama, ""), "`model`"),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!(error.code(), "INVALID_CONFIG");
        let text = format!("{error:?}");
        assert!(text.contains(named) && !text.contains("canary"), "{text}");
    }
}
