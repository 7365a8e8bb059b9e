//! How llama.cpp's server fails, replayed by a stand-in. `cargo xtask real-model` has the server.

use serde_json::json;
use toolrack_agent::{ModelTool, StopReason};
use toolrack_model_genai::Provider;
use toolrack_testkit::vendor::Reply;

use crate::exchange::{Bench, SCRIPTED, ask, hear, hello, listen};

const NO_GRAMMAR: &str = "JSON schema conversion failed:\nUnrecognized schema: true";

#[tokio::test]
async fn a_model_that_cannot_see_asks_for_less_and_not_for_a_retry() {
    for provider in SCRIPTED {
        let reply = Reply::status(500, "image input is not supported - hint: the mmproj");
        let failure = hear(provider, reply).await.failed();
        assert!(failure.is_unfit() && !failure.is_transient(), "{failure}");
    }
}

#[tokio::test]
async fn an_answer_that_the_context_cut_short_asks_for_less() {
    for provider in SCRIPTED {
        for (input, output, is_context) in [(990, 34, true), (990, 100, false), (20, 60, false)] {
            let reply = Reply::new().text("Once").usage(input, output).length_stop();
            let bench = Bench::new(provider, [reply]).await;
            let heard = ask(bench.model().max_tokens(100), &hello()).await;
            match is_context {
                true => assert!(heard.failed().is_unfit()),
                false => assert_eq!(heard.stop, Some(StopReason::Length)),
            }
        }
    }
}

#[tokio::test]
async fn a_schema_that_gives_no_grammar_is_simplified_once() {
    let hard = json!({"type": "object", "additionalProperties": false, "properties": {
        "pattern": {"type": "string", "pattern": r"\d", "default": {"pattern": true}},
        "any": true,
        "list": {"type": "array", "maxItems": 5000, "items": {"anyOf": [{"$ref": "#"}]}},
    }});
    let any = json!({"description": "Any JSON value"});
    let simple = json!({"type": "object", "additionalProperties": false, "properties": {
        "pattern": {"type": "string", "default": {"pattern": true}},
        "any": any,
        "list": {"type": "array", "items": {"anyOf": [any]}},
    }});
    let cases = [
        (
            hello().with_tools([ModelTool::new("f", "", hard.clone())]),
            Reply::status(400, NO_GRAMMAR),
            "/tools/0/function/parameters",
        ),
        (
            hello().with_output_schema(hard.clone()),
            Reply::new().error_event(500, "Failed to parse input at pos 22: I"),
            "/response_format/json_schema/schema",
        ),
    ];
    for (request, first, place) in cases {
        let bench = Bench::new(Provider::OpenAi, [first, Reply::status(400, NO_GRAMMAR)]).await;
        let model = bench.model().build().unwrap();
        for (schema, is_retried) in [(&hard, true), (&simple, false)] {
            let failure = listen(&model, &request).await.failed();
            assert_eq!(bench.last().body().pointer(place), Some(schema));
            assert_eq!(failure.is_transient(), is_retried, "{failure}");
        }
    }
}
