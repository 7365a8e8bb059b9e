//! `toolrack run` with SmolLM2-360M-Instruct on llama.cpp's server, and the MCP project's
//! `everything` server. The model always takes its likeliest token, so its answers repeat.

use serde_json::{Value, json};

use crate::peers;
use crate::process::Listening;
use crate::toolrack::Toolrack;

const CONTEXT_TOKENS: usize = 512;

/// llama.cpp speaks both.
const PROVIDERS: [&str; 2] = ["openai", "anthropic"];

struct Agent {
    rack: Toolrack,
    _server: Listening,
}

#[derive(Debug)]
struct Run(Vec<Value>);

impl Agent {
    async fn start(provider: &str, mut settings: Value) -> Self {
        let server = peers::llama_server().args(["--ctx-size", &CONTEXT_TOKENS.to_string()]);
        let server = Listening::start(&server, |line| {
            Some(line.split_once("server is listening on ")?.1.to_owned() + "/v1")
        });
        let server = server.await;
        settings["model"] = "main".into();
        let rack = Toolrack::new(&json!({
            "servers": {"all": peers::everything("stdio")},
            "models": {"main": {
                "provider": provider, "model": "smollm2", "base_url": server.url,
                "max_tokens": 200, "temperature": 0.0,
            }},
            "agents": {"clerk": settings, "cook": {"model": "main", "description": "Recipes."}},
            "routers": {"front": {"model": "main", "agents": ["cook", "clerk"]}},
        }));
        Self {
            rack,
            _server: server,
        }
    }

    async fn with_tool(provider: &str, tool: &str) -> Self {
        let settings = json!({
            "plugins": {"mcp_client": {"servers": ["all"]}},
            "permissions": {"allow": [tool]},
        });
        Self::start(provider, settings).await
    }

    /// One more turn of the agent's only thread.
    async fn ask(&self, input: &str) -> Run {
        let arguments = ["--json", "run", "clerk", input, "--thread", "t"];
        let printed = self.rack.run(&arguments).await.stdout;
        let events = printed.lines().map(serde_json::from_str);
        Run(events.collect::<Result<_, _>>().unwrap())
    }
}

impl Run {
    fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|it| it["type"] == kind).collect()
    }

    fn end(&self) -> &Value {
        self.all("run_end")[0]
    }

    #[track_caller]
    fn answer(&self) -> &str {
        let text = self.end()["output"]["content"][0]["text"].as_str();
        text.unwrap_or_else(|| panic!("no answer in {self:?}"))
    }

    /// The message of the one failure that the run got past.
    #[track_caller]
    fn setback(&self) -> &str {
        let retries = self.all("retry");
        assert_eq!(retries.len(), 1, "{self:?}");
        retries[0]["reason"]["message"].as_str().unwrap()
    }
}

/// A question that takes about `tokens` tokens.
fn padded(tokens: usize, question: &str) -> String {
    format!("{}\n\n{question}", " lamp".repeat(tokens))
}

#[tokio::test]
#[ignore = "run by `cargo xtask real-model`"]
async fn an_answer_streams_with_its_usage() {
    for provider in PROVIDERS {
        let agent = Agent::start(provider, json!({})).await;
        let run = agent.ask("What is the capital of France?").await;
        assert!(run.answer().contains("Paris"), "{run:?}");

        let deltas = run.all("text_delta");
        let pieces = Vec::from_iter(deltas.iter().map(|it| it["text"].as_str().unwrap()));
        assert_eq!(pieces.concat(), run.answer());
        // A piece for each token but the last, which ends the answer.
        let usage = json!({"input_tokens": 16, "output_tokens": pieces.len() + 1});
        assert_eq!(run.end()["usage"], usage);
    }
}

#[tokio::test]
#[ignore = "run by `cargo xtask real-model`"]
async fn the_model_calls_a_tool_and_reads_its_result() {
    for provider in PROVIDERS {
        let agent = Agent::with_tool(provider, "all__get_sum").await;
        let run = agent
            .ask("Use a tool to find the sum of 1907 and 2345.")
            .await;
        let arguments = Vec::from_iter(run.all("tool_call").iter().map(|it| &it["arguments"]));
        assert_eq!(arguments, [&json!({"a": 1907, "b": 2345})], "{run:?}");
        // These are the tool's words.
        assert_eq!(run.answer(), "The sum of 1907 and 2345 is 4252.");
    }
}

#[tokio::test]
#[ignore = "run by `cargo xtask real-model`"]
async fn an_image_is_kept_from_a_model_that_cannot_see() {
    for provider in PROVIDERS {
        let agent = Agent::with_tool(provider, "all__get_tiny_image").await;
        let run = agent.ask("Use a tool to get the tiny image.").await;
        assert!(run.setback().contains("image input"), "{run:?}");
        assert!(!run.answer().is_empty());
    }
}

/// llama.cpp ignores a schema that comes in Anthropic's format, and this model needs its help.
#[tokio::test]
#[ignore = "run by `cargo xtask real-model`"]
async fn an_answer_fits_its_schema_even_one_that_gives_no_grammar() {
    for (properties, retries) in [
        (json!({"city": {"type": "string"}}), 0),
        (json!({"city": {"type": "string", "pattern": "[A-Z]"}}), 1),
        (json!({"city": {"type": "string", "maxLength": 5000}}), 1),
        (json!({"city": {"type": "string"}, "note": true}), 1),
    ] {
        let schema = json!({"type": "object", "properties": properties, "required": ["city"]});
        let agent = Agent::start("openai", json!({"output_schema": schema})).await;
        let run = agent
            .ask("Answer in one word: which city has the Eiffel Tower?")
            .await;
        let output = &run.end()["output"]["structuredContent"];
        assert_eq!(output["city"], "Paris", "{run:?}");
        assert_eq!(run.all("retry").len(), retries, "{run:?}");
    }
}

#[tokio::test]
#[ignore = "run by `cargo xtask real-model`"]
async fn a_second_turn_knows_the_first() {
    for provider in PROVIDERS {
        let agent = Agent::start(provider, json!({})).await;
        agent.ask("My name is Ingrid. Say hello.").await.answer();
        let run = agent.ask("What is my name?").await;
        assert!(run.answer().contains("Ingrid"), "{run:?}");
    }
}

#[tokio::test]
#[ignore = "run by `cargo xtask real-model`"]
async fn an_input_past_the_context_fails_and_says_so() {
    for provider in PROVIDERS {
        let agent = Agent::start(provider, json!({})).await;
        let run = agent.ask(&padded(CONTEXT_TOKENS, "Say hello.")).await;
        let error = &run.end()["error"];
        assert_eq!(error["code"], "MODEL_ERROR", "{run:?}");
        assert!(error.to_string().contains("context size (512 tokens)"));
        assert!(run.all("retry").is_empty(), "{run:?}");
    }
}

#[tokio::test]
#[ignore = "run by `cargo xtask real-model`"]
async fn a_thread_that_fills_the_context_goes_on_with_less() {
    let question = "What is the capital of France?";
    for provider in PROVIDERS {
        // The server refuses the first of these, and cuts its answer to the second.
        for (input, words) in [
            (padded(60, question), "exceeds the available context"),
            ("Describe Paris in three sentences.".into(), "out of room"),
        ] {
            let agent = Agent::start(provider, json!({})).await;
            let first = padded(CONTEXT_TOKENS - 55, question);
            agent.ask(&first).await.answer();
            let run = agent.ask(&input).await;
            assert!(run.setback().contains(words), "{run:?}");
            assert_eq!(run.all("turns_left_out")[0]["turns"], 1);
            assert!(run.answer().contains("Paris"), "{run:?}");
        }
    }
}

#[tokio::test]
#[ignore = "run by `cargo xtask real-model`"]
async fn the_model_chooses_for_a_router() {
    let agent = Agent::start("openai", json!({"description": "Invoices and refunds."})).await;
    let arguments = ["--json", "route", "front", "Where is my invoice?"];
    assert_eq!(agent.rack.run(&arguments).await.json()["agent"], "clerk");
}
